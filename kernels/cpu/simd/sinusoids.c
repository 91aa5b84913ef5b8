// Each row's angle is the last one's less a step, so a rotation stands in for the sine and the cosine. In
// double precision, its drift over a million rows is far below a float's rounding.
#include "core/ops/sinusoids.h"

#include "kernels/cpu/kernel.h"

static bool run(const CpuCall *call, const Operands *data) {
    const int width = tensor_width(call->op->out[0]), sines = sinusoids_sines(width);
    const int64_t count = tensor_count(call->op->out[0]);
    float *y = data->out[0];
    for (int feature = 0; feature < sines; feature++) {
        const double step = sinusoids_frequency(feature, width), step_sine = sin(step),
                     step_cosine = cos(step);
        const double first = sinusoids_longest(call->op) * step;
        double sine = sin(first), cosine = cos(first);
        for (int64_t at = feature; at < count; at += width) {
            y[at] = (float)sine;
            if (sines + feature < width)
                y[at + sines] = (float)cosine;
            const double next_sine = sine * step_cosine - cosine * step_sine;
            cosine = cosine * step_cosine + sine * step_sine;
            sine = next_sine;
        }
    }
    return true;
}

const CpuKernel sinusoids_kernel = {&sinusoids_op, run};
