#include <inttypes.h>
#include <string.h>

#include "cmd/generate/sampling.h"
#include "cmd/trained.h"
#include "core/base/encoding.h"
#include "core/base/notice.h"
#include "core/base/random.h"
#include "core/base/text_buffer.h"
#include "core/engine/decoder.h"
#include "core/engine/predictor.h"
#include "datasets/text/text_codec.h"

enum { PROMPT, TOKENS, TEMPERATURE, TOP_K, TOP_P };

typedef struct {
    Job job;
    Checkpoint checkpoint;
    Decoder decoder;     // for a model that can keep its keys and values
    Predictor predictor; // for any other
    double tokens;
    Sampling sampling;
    TextCodec text;
    int32_t *window; // the latest tokens, padded with -1
    int length, longest;
    int dropped; // from a full window, to make room
    FILE *out;
} Generation;

static bool read_flags(Generation *generation, const char *const *flags) {
    const FlagRange count = {.most = 1e9, .is_whole = true};
    Sampling *sampling = &generation->sampling;
    return flag_read_number("--tokens", flags[TOKENS], count, &generation->tokens) &&
           flag_read_number("--temperature", flags[TEMPERATURE], (FlagRange){.most = 1000},
                            &sampling->temperature) &&
           flag_read_number("--top-k", flags[TOP_K], count, &sampling->top_k) &&
           flag_read_number("--top-p", flags[TOP_P], (FlagRange){.most = 1}, &sampling->top_p);
}

// A pretrained model sees as far as it was first trained to, whatever data.context was. Each move of its
// window runs all the tokens again, so it moves by half.
static bool build_model(Generation *generation, const Invocation *invocation) {
    Job *job = &generation->job;
    job->engine.predicts = true;
    if (!trained_open(job, &generation->checkpoint, invocation, false))
        return false;
    if (!schema_predicts_next(&generation->checkpoint.schema))
        return refuse("%s is not a language model, which is trained on data of type text; 'trainer predict' "
                      "uses others",
                      invocation->operands[0]);
    if (!job_build(job))
        return false;
    const int pretrained =
        decoder_suits(&job->engine.network) ? architecture_longest_text(&job->architecture) : 0;
    generation->longest = pretrained ? pretrained : field_width(generation->checkpoint.schema.fields);
    generation->dropped = (int)max64(1, pretrained / 2);
    return true;
}

static bool load_model(Generation *generation) {
    Job *job = &generation->job;
    const int needed = (int)fmin(generation->longest, generation->length + generation->tokens);
    const bool caches = decoder_suits(&job->engine.network);
    return (!caches || decoder_prepare(&generation->decoder, &job->engine, needed)) &&
           trained_load_for_answers(job, &generation->checkpoint, true) &&
           (caches ? decoder_open(&generation->decoder)
                   : predictor_open(&generation->predictor, &job->engine, 1, true));
}

static float *next_probabilities(Generation *generation) {
    Decoder *decoder = &generation->decoder;
    if (decoder->engine)
        return decoder_run(decoder, generation->window, generation->length) ? decoder->probabilities : NULL;
    return predictor_run(&generation->predictor, generation->window, 1)
               ? generation->predictor.answers->values
               : NULL;
}

static void append_token(Generation *generation, int token) {
    if (generation->length == generation->longest) {
        generation->length -= generation->dropped;
        memmove(generation->window, generation->window + generation->dropped,
                (size_t)generation->length * sizeof *generation->window);
    }
    generation->window[generation->length++] = token;
}

// Without a prompt, the text starts as if after the end of a line.
static bool read_prompt(Generation *generation, Pool *pool, const char *prompt) {
    const Field *known = generation->checkpoint.schema.fields;
    const int context = generation->longest;
    generation->window = POOL_NEW(pool, int32_t, context);
    if (!generation->window || !text_codec_open(&generation->text, &known->codec))
        return false;
    generation->length = text_encode(&generation->text, prompt, context, true, generation->window);
    int unknown = 0;
    for (int i = 0; i < generation->length; i++)
        unknown += generation->window[i] == known->codec.unknown;
    if (unknown)
        note("the model does not know %d of the prompt's %d tokens", unknown, generation->length);
    if (generation->length == 0)
        generation->length = text_encode(&generation->text, "\n", context, true, generation->window);
    for (int i = generation->length; i > 0 && i < context; i++)
        generation->window[i] = -1;
    return generation->length > 0;
}

static bool write_text(Generation *generation, const char *prompt) {
    const Field *known = generation->checkpoint.schema.fields;
    const uint64_t key = random_key((uint64_t)generation->job.settings.seed, RANDOM_SAMPLING, 0);
    // Our own <unk> stands for no word in particular, so it is never drawn.
    const int barred = known->codec.tokens.kind == TOKENS_PRETRAINED ? -1 : known->codec.unknown;
    if (!text_write_prompt(&generation->text, prompt, generation->out))
        return false;
    for (int64_t i = 0; i < (int64_t)generation->tokens && fflush(generation->out) == 0; i++) {
        float *probabilities = next_probabilities(generation);
        if (!probabilities)
            return false;
        const int token = sample_token(&generation->sampling, probabilities, known->codec.names.count, barred,
                                       random_unit(key, (uint64_t)i));
        append_token(generation, token);
        if (!text_write_token(&generation->text, token, generation->out))
            return false;
    }
    text_write_end(&generation->text, generation->out);
    return true;
}

static bool write_event(Generation *generation, const Invocation *invocation, const char *prompt) {
    TextBuffer buffer;
    if (!text_buffer_open(&buffer, invocation->pool))
        return false;
    generation->out = buffer.stream;
    bool written = write_text(generation, prompt);
    const char *text = text_buffer_close(&buffer);
    generation->out = NULL;
    if (!written || !text)
        return false;
    Event event = event_new("generate");
    event_text(&event, "prompt", prompt);
    event_text(&event, "text", text);
    event_integer(&event, "tokens", (int64_t)generation->tokens);
    return command_report(invocation, event, NULL);
}

static bool generate(Invocation *invocation) {
    const char *prompt =
        name_to_utf8(invocation->pool, invocation->flags[PROMPT] ? invocation->flags[PROMPT] : "");
    Generation generation = {.tokens = 200, .sampling = {.temperature = 1, .top_p = 1}, .out = stdout};
    bool ok = prompt && read_flags(&generation, invocation->flags) && build_model(&generation, invocation) &&
              read_prompt(&generation, invocation->pool, prompt) && load_model(&generation) &&
              (invocation->json ? write_event(&generation, invocation, prompt)
                                : write_text(&generation, prompt) && putchar('\n'));
    text_codec_close(&generation.text);
    decoder_close(&generation.decoder);
    predictor_close(&generation.predictor);
    checkpoint_close(&generation.checkpoint);
    job_close(&generation.job);
    return ok;
}

const Command generate_command = {
    .name = "generate",
    .operands = "CHECKPOINT",
    .summary = "write text with a language model",
    .fewest_operands = 1,
    .most_operands = 1,
    .flags = {[PROMPT] = {"--prompt", "TEXT", "what to go on from"},
              [TOKENS] = {"--tokens", "N", "how many to add; 200 by default"},
              [TEMPERATURE] = {"--temperature", "T",
                               "1 by default; lower is more cautious, and 0 always takes the likeliest"},
              [TOP_K] = {"--top-k", "N", "draw from only the N likeliest tokens"},
              [TOP_P] = {"--top-p", "P",
                         "draw from only the likeliest tokens whose probabilities add up to P"}},
    .details =
        "Prints the prompt and what the model makes of it, seeing up to data.context tokens at a time,\n"
        "or as many as a pretrained model has positions for.\n"
        "The same seed gives the same text, and seed=N another.",
    .heeds = MODEL_KEYS "device threads precision memory_limit seed",
    .run = generate,
};
