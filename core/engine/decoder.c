#include "core/engine/decoder.h"

#include <string.h>

#include "core/engine/readback.h"
#include "core/ops/cached_attention.h"

enum { MANY_STEPS = 32, FEWEST_FOR_MANY = 4 }; // a prompt goes through in pieces, of which the last is padded

bool decoder_suits(const Network *network) {
    const Graph *graph = &network->model.graph;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        if (!op->type->is_stepwise && op->type != &attention_op)
            return false;
    return network->model.predicts_next && graph->output_count == 1;
}

bool decoder_prepare(Decoder *decoder, Engine *engine, int longest) {
    Graph *graph = &engine->network.model.graph;
    *decoder = (Decoder){.engine = engine, .longest = longest};
    for (Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        if (op->type != &attention_op)
            continue;
        const AttentionShape shape = attention_shape(op);
        Tensor *cache = graph_tensor(graph, (Tensor){.shape = DIMS(shape.heads, 2, longest, shape.head_size),
                                                     .storage = STORAGE_CARRIED,
                                                     .offset = engine->bytes[STORAGE_CARRIED]});
        if (!cache)
            return false;
        engine->bytes[STORAGE_CARRIED] += round_up(tensor_bytes(cache), TENSOR_ALIGNMENT);
        op->type = &cached_attention_op;
        op->in[CACHED_STEPS] = cache;
        op->out[ATTENTION_SAVED] = NULL;
    }
    return true;
}

bool decoder_open(Decoder *decoder) {
    Engine *engine = decoder->engine;
    const int words = tensor_width(engine->network.model.graph.outputs[0]);
    for (int many = 0; many < 2; many++) {
        decoder->schemas[many] =
            (Schema){.fields = {{.shape = DIMS(1, many ? (int)min64(MANY_STEPS, decoder->longest) : 1),
                                 .dtype = DTYPE_I32}},
                     .inputs = 1};
        const LoaderJob job = job_of_one_pass(&decoder->schemas[many], 1);
        decoder->feed.bytes = decoder->feed.pass_bytes = loader_layout(&job).bytes;
        if (!engine_plan(engine, &job))
            return false;
    }
    decoder->cached = POOL_NEW(&engine->pool, int32_t, decoder->longest);
    decoder->probabilities = POOL_NEW(&engine->pool, float, words);
    return decoder->cached && decoder->probabilities && engine_allocate(engine) &&
           engine->backend->feed_open(engine->backend, &decoder->feed);
}

// Adds the tokens to the cache, and reads the probabilities after the last of them.
static bool run_piece(Decoder *decoder, const Schema *schema, const int32_t *tokens, int count) {
    Engine *engine = decoder->engine;
    const LoaderJob job = job_of_one_pass(schema, 1);
    char *host = memset(decoder->feed.host[0], 0, (size_t)decoder->feed.bytes);
    memcpy(host, &(StepValues){.position = decoder->length}, sizeof(StepValues));
    memcpy(host + loader_layout(&job).fields[0], tokens, (size_t)count * sizeof *tokens);
    memcpy(decoder->cached + decoder->length, tokens, (size_t)count * sizeof *tokens);
    decoder->length += count;

    Pass *pass = engine_find_pass(engine, (PassKind){.schema = schema, .samples = 1});
    const int64_t words = tensor_width(pass->outputs[0]);
    const Range last_step = {(count - 1) * words, count * words};
    Memory memory;
    if (!engine_run_fed(engine, pass, &decoder->feed, decoder->feed.bytes, &memory) ||
        !read_floats(engine->backend, &memory, pass->outputs[0], last_step, decoder->probabilities))
        return false;
    const Head *head = engine->network.heads.items;
    head_type(head)->decode(head, decoder->probabilities);
    return true;
}

// A long piece that would reach past the cache starts earlier instead.
bool decoder_run(Decoder *decoder, const int32_t *tokens, int length) {
    const int many = field_width(decoder->schemas[1].fields);
    int same = 0;
    while (same < min64(decoder->length, length - 1) && decoder->cached[same] == tokens[same])
        same++;
    for (decoder->length = same; decoder->length < length;) {
        const bool is_long = length - decoder->length >= FEWEST_FOR_MANY;
        decoder->length = is_long ? (int)min64(decoder->length, decoder->longest - many) : decoder->length;
        if (!run_piece(decoder, &decoder->schemas[is_long], tokens + decoder->length,
                       is_long ? (int)min64(many, length - decoder->length) : 1))
            return false;
    }
    return true;
}

void decoder_close(Decoder *decoder) {
    if (decoder->feed.host[0])
        decoder->engine->backend->feed_close(decoder->engine->backend, &decoder->feed);
    *decoder = (Decoder){0};
}
