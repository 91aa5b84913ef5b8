// The optimizer in one pass. A run of parameters may start at any float, but its gradients and moments start
// at the same offset in their own buffers. So threads take aligned groups of four, and only the first and
// last group go value by value.
#include "kernels/cuda/totals.cuh"

using Group = Layout<float, 4>;
using Single = Layout<float, 1>;

// Indices count from the aligned address at or before the run's start.
struct Run {
    unsigned begin, end;

    int64_t groups() const {
        return divide_up(end, Group::lanes);
    }

    float *aligned(void *operand) const {
        return operand ? floats(operand) - begin : nullptr;
    }

    template <class Function> DEVICE void visit(unsigned group, Function function) const {
        unsigned at = group * Group::lanes;
        if (at >= begin && at + Group::lanes <= end)
            return function(Group{}, at);
        for (unsigned single = max(at, begin); single < min(at + Group::lanes, end); single++)
            function(Single{}, single);
    }
};

static Run run_of(const CudaCall *call, const Operands *data) {
    unsigned begin = unsigned(reinterpret_cast<uintptr_t>(data->in[0]) / sizeof(float) % Group::lanes);
    return {begin, begin + unsigned(tensor_count(call->op->in[0]))};
}

struct Update {
    UpdateAttributes attributes;
    const StepValues *step;
    float *parameters;
    const float *gradients;
    float *firsts, *seconds; // may be null
    const float *factor;     // may be null
};

template <class L>
DEVICE void update_values(const Update &job, const UpdateConstants &all, float momentum, unsigned at) {
    Floats<L> parameters = load<L>(job.parameters, at), gradients = load<L>(job.gradients, at);
    Floats<L> firsts = job.firsts ? load<L>(job.firsts, at) : Floats<L>{};
    Floats<L> seconds = job.seconds ? load<L>(job.seconds, at) : Floats<L>{};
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
    store<L>(job.parameters, at, parameters);
    if (job.firsts)
        store<L>(job.firsts, at, firsts);
    if (job.seconds)
        store<L>(job.seconds, at, seconds);
}

static KERNEL update_run(Update job, Run run) {
    UpdateConstants all = update_constants(&job.attributes, job.step, job.factor);
    float momentum = job.step->momentum;
    if (all.gradient_factor < 0)
        return;
    run.visit(thread_number(),
              [&](auto layout, unsigned at) { update_values<decltype(layout)>(job, all, momentum, at); });
}

static bool update(const CudaCall *call, const Operands *data) {
    Run run = run_of(call, data);
    Update job = {attributes_of<UpdateAttributes>(call),
                  data->step,
                  run.aligned(data->in[UPDATE_PARAMETERS]),
                  run.aligned(data->in[UPDATE_GRADIENTS]),
                  run.aligned(data->in[UPDATE_FIRST_MOMENT]),
                  run.aligned(data->in[UPDATE_SECOND_MOMENT]),
                  floats(data->in[UPDATE_FACTOR])};
    return launch_each(call, update_run, run.groups(), job, run);
}

const CudaKernel update_kernel = {"update", update};

struct GradientFactor {
    GradientFactorAttributes attributes;
    Run run;
    const float *gradients;
    float *scaler, *factor;

    DEVICE void add(unsigned piece, Totals<float> &sums) const {
        run.visit(piece * BLOCK + threadIdx.x, [&](auto layout, unsigned at) {
            for (float value : load<decltype(layout)>(gradients, at).lane)
                sums.first += value * value;
        });
    }

    DEVICE void finish(Totals<double> totals) const {
        *factor = gradient_factor(attributes, totals.first, scaler);
    }
};

static bool find_factor(const CudaCall *call, const Operands *data) {
    Run run = run_of(call, data);
    GradientFactor job = {attributes_of<GradientFactorAttributes>(call), run,
                          run.aligned(data->in[FACTOR_GRADIENTS]), floats(data->in[FACTOR_SCALER]),
                          floats(data->out[0])};
    return reduce_totals(call, job, divide_up(run.groups(), BLOCK), data->workspace);
}

const CudaKernel gradient_factor_kernel = {"gradient_factor", find_factor, prepare_totals};

static KERNEL average_run(float *kept, const float *values, const StepValues *step, Run run) {
    run.visit(thread_number(), [&](auto layout, unsigned at) {
        using L = decltype(layout);
        Floats<L> averages = load<L>(kept, at), latest = load<L>(values, at);
        for (unsigned i = 0; i < L::lanes; i++)
            averages.lane[i] += step->average_rate * (latest.lane[i] - averages.lane[i]);
        store<L>(kept, at, averages);
    });
}

static bool average(const CudaCall *call, const Operands *data) {
    Run run = run_of(call, data);
    return launch_each(call, average_run, run.groups(), run.aligned(data->in[AVERAGE_KEPT]),
                       run.aligned(data->in[AVERAGE_VALUES]), data->step, run);
}

const CudaKernel average_kernel = {"average", average};
