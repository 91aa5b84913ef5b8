#include "core/train/knots.h"

#include "core/data/quantiles.h"
#include "core/engine/state.h"
#include "core/ops/column_embedding.h"

// A knot that is not needed lies where no value gets to, so its step adds nothing.
#define OUT_OF_REACH 1e30F

// With few samples, fine bins would only learn their noise.
static int useful_bins(int64_t samples, int most) {
    enum { FEWEST = 12, SAMPLES_IN_A_BIN = 400 };
    return (int)min64(max64(samples / SAMPLES_IN_A_BIN, FEWEST), most);
}

static bool fit_op(Pool *pool, Engine *engine, const Split *train, const Op *op) {
    const Network *network = &engine->network;
    const Parameter *parameter = network->model.parameters;
    const ColumnSizes sizes = column_sizes(op);
    const int bins = useful_bins(train->count, sizes.bins);
    int input = 0;
    while (network_input(network, input) != op->in[COLUMNS_X])
        input++;
    while (parameter->tensor != op->in[COLUMNS_KNOTS])
        parameter++;
    const Normalisation *scale = &network->blueprint.schema->fields[input].codec.scale;
    const SortedColumn *columns = sort_columns(pool, train, input);
    float *knots = columns ? POOL_NEW(pool, float, tensor_count(parameter->tensor)) : NULL;
    for (int64_t c = 0; knots && c < sizes.numbers; c++) {
        float *own = knots + c * (sizes.bins + 1);
        const int found = column_knots(columns[c], bins + 1, own);
        for (int i = 0; scale->count && i < found; i++) // to the bit, as the input op does it
            own[i] = (own[i] - scale->mean[c]) * (1 / scale->std[c]);
        for (int i = found; i <= sizes.bins; i++)
            own[i] = OUT_OF_REACH;
    }
    return knots &&
           state_write(engine,
                       (StatePiece){STORAGE_STATISTICS, parameter, {0, tensor_count(parameter->tensor)}},
                       knots);
}

bool knots_fit(Engine *engine, const Split *train) {
    const Graph *graph = &engine->network.model.graph;
    bool ok = true;
    for (const Op *op = graph->ops; ok && op < graph->ops + graph->op_count; op++) {
        Pool pool = {0};
        ok = op->type != &column_embedding_op || !op->in[COLUMNS_KNOTS] || fit_op(&pool, engine, train, op);
        pool_free(&pool);
    }
    return ok;
}
