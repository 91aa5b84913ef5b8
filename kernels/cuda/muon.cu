// The products go through cuBLAS, in F32 whatever the activations are.
#include "kernels/cuda/product.h"
#include "kernels/cuda/totals.cuh"

// The parts of the workspace, which starts with that of reduce_totals.
struct Scratch {
    MuonFactors *factors;
    float *x[2], *g, *polynomial;
};

static int64_t room_for(int64_t floats) {
    return workspace_room(floats * int64_t(sizeof(float)));
}

static bool prepare(CudaCall *call) {
    const MuonSizes sizes = muon_sizes(call->op);
    prepare_totals(call);
    workspace_reserve(call, room_for(1) + 2 * room_for(int64_t(sizes.rows) * sizes.columns) +
                                2 * room_for(int64_t(sizes.side) * sizes.side));
    return true;
}

static Scratch scratch_in(void *workspace, MuonSizes sizes) {
    char *next = static_cast<char *>(workspace) + MOST_TOTAL_BLOCKS * sizeof(Totals<double>);
    const auto take = [&](int64_t count) {
        void *part = next;
        next += room_for(count);
        return part;
    };
    const int64_t count = int64_t(sizes.rows) * sizes.columns, square = int64_t(sizes.side) * sizes.side;
    return {static_cast<MuonFactors *>(take(1)),
            {floats(take(count)), floats(take(count))},
            floats(take(square)),
            floats(take(square))};
}

// A step that is skipped goes on with zeros, which leave the weight as it is.
template <class L> struct AddGradient {
    MuonAttributes muon;
    MuonSizes sizes;
    const StepValues *step;
    const void *gradients;
    const float *weight, *factor; // the second may be null
    float *velocities;
    Scratch scratch;

    DEVICE bool is_skipped() const {
        return factor && *factor < 0;
    }

    DEVICE void add(unsigned piece, Totals<float> &sums) const {
        const unsigned at = piece * BLOCK + threadIdx.x;
        if (at >= unsigned(sizes.rows) * unsigned(sizes.columns))
            return;
        float x = 0;
        if (!is_skipped()) {
            const float gradient = load_one<L>(gradients, at) * (factor ? *factor : 1),
                        velocity = velocities[at] = muon.momentum * velocities[at] + gradient;
            x = muon.nesterov ? gradient + muon.momentum * velocity : velocity;
        }
        scratch.x[0][at] = x;
        sums.first += x * x;
        sums.second += weight[at] * weight[at];
    }

    DEVICE void finish(Totals<double> totals) const {
        *scratch.factors = is_skipped() ? MuonFactors{0, 1, 0}
                                        : muon_factors(muon, sizes, step, totals.first, totals.second);
    }
};

static KERNEL normalise(Scratch scratch, unsigned count) {
    if (thread_number() < count)
        scratch.x[0][thread_number()] *= scratch.factors->start;
}

// The polynomial holds g g so far.
static KERNEL finish_polynomial(Scratch scratch, unsigned side) {
    const unsigned at = thread_number();
    if (at < side * side)
        scratch.polynomial[at] =
            MUON_C * scratch.polynomial[at] + MUON_B * scratch.g[at] + (at % (side + 1) ? 0 : MUON_A);
}

template <class L>
KERNEL move_weight(const MuonFactors *factors, const float *x, unsigned count, float *weight, void *rounded) {
    const unsigned at = thread_number();
    if (at >= count)
        return;
    const float moved = weight[at] = factors->keep * weight[at] - factors->step * x[at];
    if (rounded)
        store_one<L>(rounded, at, moved);
}

static bool newton_schulz_step(const CudaCall *call, Scratch scratch, const float *values, float *next) {
    const MuonSizes sizes = muon_sizes(call->op);
    const int side = sizes.side, length = sizes.is_tall ? sizes.rows : sizes.columns;
    const Matrix x = {values, sizes.columns, false}, transposed = {values, sizes.columns, true},
                 g = {scratch.g, side, false}, polynomial = {scratch.polynomial, side, false};
    return cuda_multiply(call, {side, side, length, sizes.is_tall ? transposed : x,
                                sizes.is_tall ? x : transposed, scratch.g, DTYPE_F32, DTYPE_F32}) &&
           cuda_multiply(call, {side, side, side, g, g, scratch.polynomial, DTYPE_F32, DTYPE_F32}) &&
           launch_each(call, finish_polynomial, int64_t(side) * side, scratch, unsigned(side)) &&
           cuda_multiply(call, {sizes.rows, sizes.columns, side, sizes.is_tall ? x : polynomial,
                                sizes.is_tall ? polynomial : x, next, DTYPE_F32, DTYPE_F32});
}

static bool run(const CudaCall *call, const Operands *data) {
    const Op *op = call->op;
    const MuonAttributes &muon = attributes_of<MuonAttributes>(call);
    const Scratch scratch = scratch_in(data->workspace, muon_sizes(op));
    const unsigned count = unsigned(tensor_count(op->in[UPDATE_PARAMETERS]));
    float *weight = floats(data->in[UPDATE_PARAMETERS]);
    bool ok = with_type(op->in[UPDATE_GRADIENTS]->dtype, [&](auto layout) {
        const AddGradient<decltype(layout)> job = {muon,
                                                   muon_sizes(op),
                                                   data->step,
                                                   data->in[UPDATE_GRADIENTS],
                                                   weight,
                                                   floats(data->in[UPDATE_FACTOR]),
                                                   floats(data->in[UPDATE_FIRST_MOMENT]),
                                                   scratch};
        return reduce_totals(call, job, divide_up(count, BLOCK), data->workspace);
    });
    ok = ok && launch_each(call, normalise, count, scratch, count);
    for (int step = 0; ok && step < muon.steps; step++)
        ok = newton_schulz_step(call, scratch, scratch.x[step % 2], scratch.x[1 - step % 2]);
    return ok && with_type(op->out[0] ? op->out[0]->dtype : DTYPE_F32, [&](auto layout) {
               return launch_each(call, move_weight<decltype(layout)>, count, scratch.factors,
                                  scratch.x[muon.steps % 2], count, weight, data->out[0]);
           });
}

const CudaKernel muon_kernel = {"muon", run, prepare};
