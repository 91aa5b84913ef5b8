#include "core/ops/muon.h"

#include <string.h>

#include "core/base/pool.h"

// x seen as [side, the other side].
typedef struct {
    double *values;
    int64_t side, length, side_stride, length_stride;
} Wide;

static double *at(Wide x, int64_t row, int64_t column) {
    return x.values + row * x.side_stride + column * x.length_stride;
}

// `scratch` has room for two [side, side] and one more column.
static void newton_schulz_step(Wide x, double *scratch) {
    const int64_t side = x.side;
    double *gram = memset(scratch, 0, (size_t)(2 * side * side) * sizeof *gram), *factor = gram + side * side,
           *old = factor + side * side;
    for (int64_t i = 0; i < side * side; i++)
        for (int64_t k = 0; k < x.length; k++)
            gram[i] += *at(x, i / side, k) * *at(x, i % side, k);
    for (int64_t i = 0; i < side * side; i++) {
        for (int64_t k = 0; k < side; k++)
            factor[i] += MUON_C * gram[i / side * side + k] * gram[k * side + i % side];
        factor[i] += MUON_B * gram[i] + (i / side == i % side ? MUON_A : 0);
    }
    for (int64_t column = 0; column < x.length; column++) {
        for (int64_t row = 0; row < side; row++) {
            old[row] = *at(x, row, column);
            *at(x, row, column) = 0;
        }
        for (int64_t i = 0; i < side * side; i++)
            *at(x, i / side, column) += factor[i] * old[i % side];
    }
}

static void take_step(const Op *op, const Operands *data, double gradient_factor, double *x) {
    const MuonAttributes *muon = op->attributes;
    const MuonSizes sizes = muon_sizes(op);
    const int64_t count = tensor_count(op->in[UPDATE_PARAMETERS]);
    const double *gradients = data->in[UPDATE_GRADIENTS];
    double *weight = data->in[UPDATE_PARAMETERS], *velocity = data->in[UPDATE_FIRST_MOMENT], x_sum = 0,
           weight_sum = 0;
    for (int64_t i = 0; i < count; i++) {
        const double gradient = gradients[i] * gradient_factor;
        velocity[i] = muon->momentum * velocity[i] + gradient;
        x[i] = muon->nesterov ? gradient + muon->momentum * velocity[i] : velocity[i];
        x_sum += x[i] * x[i];
        weight_sum += weight[i] * weight[i];
    }
    const MuonFactors factors = muon_factors(*muon, sizes, data->step, x_sum, weight_sum);
    for (int64_t i = 0; i < count; i++)
        x[i] *= factors.start;
    for (int step = 0; step < muon->steps; step++)
        newton_schulz_step(sizes.is_tall ? (Wide){x, sizes.side, sizes.rows, 1, sizes.columns}
                                         : (Wide){x, sizes.side, sizes.columns, sizes.columns, 1},
                           x + count);
    for (int64_t i = 0; i < count; i++)
        weight[i] = factors.keep * weight[i] - factors.step * x[i];
}

static void reference(const Op *op, const Operands *data) {
    const int64_t count = tensor_count(op->in[UPDATE_PARAMETERS]), side = muon_sizes(op).side;
    const double *factor = data->in[UPDATE_FACTOR];
    Pool pool = {0};
    double *x = POOL_NEW(&pool, double, count + (2 * side + 1) * side);
    if (x && !(factor && *factor < 0))
        take_step(op, data, factor ? *factor : 1, x);
    if (data->out[0])
        memcpy(data->out[0], data->in[UPDATE_PARAMETERS], (size_t)count * sizeof *x);
    pool_free(&pool);
}

static double flops(const Op *op) {
    const double side = muon_sizes(op).side, count = (double)tensor_count(op->in[UPDATE_PARAMETERS]);
    return ((const MuonAttributes *)op->attributes)->steps * 2 * side * (2 * count + side * side);
}

static const OpSample samples[] = {
    {&(MuonAttributes){1, 0, 0.9F, 3, true}, {{DIMS(5, 37)}, {DIMS(5, 37)}, {DIMS(5, 37)}}},
    {&(MuonAttributes){2, 0.1F, 0.6F, 2, .rescales = true},
     {{DIMS(150, 70)},
      {DIMS(150, 70), DTYPE_BF16},
      {DIMS(150, 70)},
      [UPDATE_FACTOR] = {DIMS(1), .low = 0.3, .high = 0.6}}},
    {&(MuonAttributes){1, 0, 0, 1, true}, {{DIMS(24, 1500)}, {DIMS(24, 1500)}, {DIMS(24, 1500)}}},
    {&(MuonAttributes){1, 0.1F, 0.9F, 1, true, true},
     {{DIMS(4, 4)}, {DIMS(4, 4)}, {DIMS(4, 4)}, [UPDATE_FACTOR] = {DIMS(1), .low = -1, .high = -0.9}}},
};

const OpType muon_op = {
    .name = "muon",
    .infer = update_infer,
    .reference = reference,
    .flops = flops,
    OP_SAMPLES(samples),
    .only_f32 = true,
    .domain = update_domain,
    .rewrites = SLOT(UPDATE_PARAMETERS) | SLOT(UPDATE_FIRST_MOMENT),
};
