// The optimizer in one pass. A run of parameters starts at a multiple of 8 values, so threads take groups of
// four, and only the last may have to go value by value.
#include "kernels/cuda/totals.cuh"

constexpr unsigned GROUP = 4;

// Calls `function(layout of T, index)` for the values of one group.
template <class T, class Function> DEVICE void visit(unsigned group, unsigned count, Function function) {
    const unsigned at = group * GROUP;
    if (at + GROUP <= count)
        return function(Layout<T, GROUP>{}, at);
    for (unsigned single = at; single < count; single++)
        function(Layout<T, 1>{}, single);
}

static int64_t blocks_for(const Tensor *run) {
    return run ? divide_up(tensor_count(run), int64_t(GROUP) * BLOCK) : 0;
}

struct Update {
    UpdateAttributes attributes;
    unsigned count, first_block;
    bool has_half_gradients;
    float *parameters;
    const void *gradients;
    float *firsts, *seconds; // may be null, as may the last two
    const float *factor;
    void *rounded;
};

static Update update_of(const Op *op, const Operands *data, int64_t first_block) {
    return {*static_cast<const UpdateAttributes *>(op->attributes),
            unsigned(tensor_count(op->in[UPDATE_PARAMETERS])),
            unsigned(first_block),
            dtype_is_half(op->in[UPDATE_GRADIENTS]->dtype),
            floats(data->in[UPDATE_PARAMETERS]),
            data->in[UPDATE_GRADIENTS],
            floats(data->in[UPDATE_FIRST_MOMENT]),
            floats(data->in[UPDATE_SECOND_MOMENT]),
            floats(data->in[UPDATE_FACTOR]),
            data->out[0]};
}

// L has the activations' type.
template <class L>
DEVICE Floats<L> step_values(const Update &job, const UpdateConstants &all, float momentum, unsigned at) {
    using F = Wide<L>;
    Floats<L> parameters = load<F>(job.parameters, at);
    const Floats<L> gradients =
        job.has_half_gradients ? load<L>(job.gradients, at) : load<F>(job.gradients, at);
    Floats<L> firsts = job.firsts ? load<F>(job.firsts, at) : Floats<L>{};
    Floats<L> seconds = job.seconds ? load<F>(job.seconds, at) : Floats<L>{};
    for (unsigned i = 0; i < L::lanes; i++) {
        float &first = firsts.lane[i], &second = seconds.lane[i];
        float gradient = gradients.lane[i] * all.gradient_factor + all.pull * parameters.lane[i],
              direction = gradient;
        if (all.adam)
            direction = first += (1 - momentum) * (gradient - first);
        if (job.seconds) {
            second += job.attributes.square_rate * (gradient * gradient - second);
            direction /= sqrtf(second) * all.root_scale + job.attributes.eps;
        }
        if (job.firsts && !all.adam) {
            first = momentum * first + direction;
            direction = job.attributes.nesterov ? direction + momentum * first : first;
        }
        parameters.lane[i] = parameters.lane[i] * all.shrink - all.step_size * direction;
    }
    store<F>(job.parameters, at, parameters);
    if (job.firsts)
        store<F>(job.firsts, at, firsts);
    if (job.seconds)
        store<F>(job.seconds, at, seconds);
    return parameters;
}

template <unsigned MOST> struct Updates {
    Update runs[MOST]; // in the order of their blocks
    unsigned count;
};

template <class T, unsigned MOST> KERNEL update_runs(Updates<MOST> updates, const StepValues *step) {
    unsigned own = 0;
    while (own + 1 < updates.count && updates.runs[own + 1].first_block <= blockIdx.x)
        own++;
    const Update job = updates.runs[MOST > 1 ? own : 0];
    const UpdateConstants all = update_constants(&job.attributes, step, job.factor);
    const float momentum = step->momentum;
    visit<T>((blockIdx.x - job.first_block) * BLOCK + threadIdx.x, job.count, [&](auto layout, unsigned at) {
        using L = decltype(layout);
        const Floats<L> parameters = all.gradient_factor < 0 ? load<Wide<L>>(job.parameters, at)
                                                             : step_values<L>(job, all, momentum, at);
        if (job.rounded)
            store<L>(job.rounded, at, parameters);
    });
}

// The call's ops, MOST to a launch.
template <unsigned MOST> static bool update(const CudaCall *call, const Operands *data) {
    const Tensor *rounded = call->op->out[0];
    bool ok = true;
    for (int next = 0; ok && next < call->op_count;) {
        Updates<MOST> updates = {};
        int64_t blocks = 0;
        for (; updates.count < MOST && next < call->op_count; next++) {
            updates.runs[updates.count++] = update_of(&call->op[next], &data[next], blocks);
            blocks += blocks_for(call->op[next].in[UPDATE_PARAMETERS]);
        }
        ok = with_type(rounded ? rounded->dtype : DTYPE_F32, [&](auto layout) {
            return launch(call, update_runs<typename decltype(layout)::Stored, MOST>, dim3(unsigned(blocks)),
                          dim3(BLOCK), updates, data->step);
        });
    }
    return ok;
}

const CudaKernel update_kernel = {"update", update<1>};

static int match_updates(const Device *, OpSpan rest) {
    int count = 1;
    while (span_has(rest, count, "update"))
        count++;
    return count > 1 ? count : 0;
}

// As many as fit in the 4 KB of a kernel's arguments.
constexpr unsigned RUNS_IN_A_LAUNCH = 40;

const CudaKernel updates_kernel = {
    "update", update<RUNS_IN_A_LAUNCH>, nullptr, nullptr, "joined updates", match_updates, 1, false, true};

// The pieces of the F32 gradients come first.
template <class T> struct GradientFactor {
    GradientFactorAttributes attributes;
    const void *gradients, *halves;
    unsigned count, half_count, first_half_piece;
    float *scaler, *factor;

    template <class Stored>
    DEVICE static void add_squares(const void *values, unsigned count, unsigned piece, float &sum) {
        visit<Stored>(piece * BLOCK + threadIdx.x, count, [&](auto layout, unsigned at) {
            for (float value : load<decltype(layout)>(values, at).lane)
                sum += value * value;
        });
    }

    DEVICE void add(unsigned piece, Totals<float> &sums) const {
        if (piece < first_half_piece)
            add_squares<float>(gradients, count, piece, sums.first);
        else
            add_squares<T>(halves, half_count, piece - first_half_piece, sums.first);
    }

    DEVICE void finish(Totals<double> totals) const {
        *factor = gradient_factor(attributes, totals.first, scaler);
    }
};

static bool find_factor(const CudaCall *call, const Operands *data) {
    const Tensor *gradients = call->op->in[FACTOR_GRADIENTS], *halves = call->op->in[FACTOR_HALF_GRADIENTS];
    return with_type(halves ? halves->dtype : DTYPE_F32, [&](auto layout) {
        const GradientFactor<typename decltype(layout)::Stored> job = {
            attributes_of<GradientFactorAttributes>(call),
            data->in[FACTOR_GRADIENTS],
            data->in[FACTOR_HALF_GRADIENTS],
            unsigned(tensor_count(gradients)),
            halves ? unsigned(tensor_count(halves)) : 0,
            unsigned(blocks_for(gradients)),
            floats(data->in[FACTOR_SCALER]),
            floats(data->out[0])};
        return reduce_totals(call, job, blocks_for(gradients) + blocks_for(halves), data->workspace);
    });
}

const CudaKernel gradient_factor_kernel = {"gradient_factor", find_factor, prepare_totals};

static int match_many_gradients(const Device *, OpSpan rest) {
    return blocks_for(rest.ops->in[FACTOR_GRADIENTS]) > 4;
}

const CudaKernel gradient_factor_at_once_kernel = {"gradient_factor", find_factor,  prepare_totals,
                                                   nullptr,           "one launch", match_many_gradients};

static KERNEL average_run(float *kept, const float *values, const StepValues *step, unsigned count) {
    visit<float>(thread_number(), count, [&](auto layout, unsigned at) {
        using L = decltype(layout);
        Floats<L> averages = load<L>(kept, at), latest = load<L>(values, at);
        for (unsigned i = 0; i < L::lanes; i++)
            averages.lane[i] += step->average_rate * (latest.lane[i] - averages.lane[i]);
        store<L>(kept, at, averages);
    });
}

static bool average(const CudaCall *call, const Operands *data) {
    const Tensor *run = call->op->in[AVERAGE_KEPT];
    return launch(call, average_run, dim3(unsigned(blocks_for(run))), dim3(BLOCK),
                  floats(data->in[AVERAGE_KEPT]), floats(data->in[AVERAGE_VALUES]), data->step,
                  unsigned(tensor_count(run)));
}

const CudaKernel average_kernel = {"average", average};
