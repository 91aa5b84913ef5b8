#include "core/ops/loss.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/softmax.h"

// Below this many classes a row would leave most lanes idle, so each lane takes a row of its own.
enum { FEW_CLASSES = 32 };

typedef struct {
    const float *logits;
    const int32_t *labels;
    float *gradient; // may be NULL, and may be the logits
    int64_t *confusion;
    int64_t classes, width;        // a row may end in padding
    float right_share, even_share; // of the wanted probability: the label's own, and every class's
    float scale;
    double *metrics;
    int32_t *own_confusion; // for few classes, which threads would otherwise all count in one cache line
} CrossEntropy;

// Each shortfall is from the largest logit: that of the wanted probabilities, and of the label alone.
static inline void count_sample(const CrossEntropy *job, int64_t label, int64_t predicted, float exp_sum,
                                float shortfall, float label_shortfall) {
    const float log_sum = logf(exp_sum);
    job->metrics[METRIC_TARGETS] += 1;
    job->metrics[METRIC_LOSS] += log_sum + shortfall;
    job->metrics[METRIC_LOG_LOSS] += log_sum + label_shortfall;
    job->metrics[METRIC_CORRECT] += predicted == label;
    if (job->own_confusion)
        job->own_confusion[label * job->classes + predicted]++;
    else if (job->confusion)
        __atomic_fetch_add(&job->confusion[label * job->classes + predicted], 1, __ATOMIC_RELAXED);
}

static void classify_row(const CrossEntropy *job, int64_t row) {
    const int64_t classes = job->classes, label = job->labels[row];
    float *gradient = job->gradient ? job->gradient + row * job->width : NULL;
    if (label < 0) {
        if (gradient)
            memset(gradient, 0, (size_t)classes * sizeof *gradient);
        return;
    }
    const float *logits = job->logits + row * job->width, largest = row_max(logits, classes);
    int64_t predicted = 0;
    while (predicted < classes - 1 && logits[predicted] != largest)
        predicted++;
    Vec below = splat(0);
    for (int64_t i = 0; job->even_share > 0 && i < classes; i += LANES)
        below += fill_past(classes - i, largest - load_some(logits + i, first_lanes(classes - i)), 0);
    float own = largest - logits[label],
          shortfall = job->right_share * own + job->even_share * sum_lanes(below);
    float sum = row_exp_sum(logits, classes, largest, gradient);
    count_sample(job, label, predicted, sum, shortfall, own);
    if (gradient) {
        row_rescale(gradient, classes, job->scale / sum, -job->scale * job->even_share);
        gradient[label] -= job->scale * job->right_share;
    }
}

// Up to LANES rows of few classes.
static void classify_lanes(const CrossEntropy *job, int64_t first, int64_t count) {
    const int64_t classes = job->classes;
    const IntVec labels = (IntVec)load_some((const float *)(job->labels + first), first_lanes(count));
    Vec values[FEW_CLASSES], largest = splat(-INFINITY), predicted = splat(0), sum = splat(0),
                             shortfall = splat(0);
    for (int64_t k = 0; k < classes; k++)
        for (int lane = 0; lane < LANES; lane++)
            values[k][lane] = lane < count ? job->logits[(first + lane) * job->width + k] : 0;
    for (int k = 0; k < classes; k++) {
        predicted = if_greater(values[k], largest, splat((float)k), predicted);
        largest = larger(largest, values[k]);
    }
    const Vec other = splat(job->even_share), right = other + job->right_share;
    for (int k = 0; k < classes; k++) {
        shortfall += (largest - values[k]) * if_equal(labels, (IntVec){0} + k, right, other);
        values[k] = vec_exp(values[k] - largest);
        sum += values[k];
    }
    for (int lane = 0; lane < count; lane++)
        if (labels[lane] >= 0)
            count_sample(job, labels[lane], (int64_t)predicted[lane], sum[lane], shortfall[lane],
                         largest[lane] - job->logits[(first + lane) * job->width + labels[lane]]);
    for (int k = 0; job->gradient && k < classes; k++) {
        Vec gradient = (values[k] / sum - if_equal(labels, (IntVec){0} + k, right, other)) * job->scale;
        for (int lane = 0; lane < count; lane++)
            job->gradient[(first + lane) * job->width + k] = labels[lane] < 0 ? 0 : gradient[lane];
    }
}

static void classify(const Op *op, const Operands *data, Range rows, double *metrics) {
    float smoothing = (float)((const LossAttributes *)op->attributes)->label_smoothing;
    const int classes = loss_classes(op), width = tensor_width(op->in[LOSS_OUTPUTS]);
    CrossEntropy job = {data->in[LOSS_OUTPUTS],
                        data->in[LOSS_TARGETS],
                        data->out[0],
                        data->in[LOSS_CONFUSION],
                        classes,
                        width,
                        1 - smoothing,
                        smoothing / (float)classes,
                        loss_gradient_scale(data->step, data->in[LOSS_SCALER]),
                        metrics};
    for (int64_t row = rows.begin; job.gradient && width > classes && row < rows.end; row++)
        memset(job.gradient + row * width + classes, 0, (size_t)(width - classes) * sizeof(float));
    if (classes > FEW_CLASSES) {
        for (int64_t row = rows.begin; row < rows.end; row++)
            classify_row(&job, row);
        return;
    }
    int32_t counts[FEW_CLASSES * FEW_CLASSES];
    job.own_confusion =
        job.confusion ? memset(counts, 0, (size_t)classes * (size_t)classes * sizeof *counts) : NULL;
    for (int64_t row = rows.begin; row < rows.end; row += LANES)
        classify_lanes(&job, row, min64(LANES, rows.end - row));
    for (int i = 0; job.confusion && i < classes * classes; i++)
        if (counts[i])
            __atomic_fetch_add(&job.confusion[i], counts[i], __ATOMIC_RELAXED);
}

static void regress(const Op *op, const Operands *data, Range rows, double *metrics) {
    const bool squared = ((const LossAttributes *)op->attributes)->type == LOSS_MSE;
    const float *predictions = data->in[LOSS_OUTPUTS], *targets = data->in[LOSS_TARGETS];
    const int width = tensor_width(op->in[LOSS_OUTPUTS]);
    const float *mean = data->in[LOSS_SCALING], *std = mean + width,
                scale = loss_gradient_scale(data->step, data->in[LOSS_SCALER]) / (float)width;
    float *gradient = data->out[0];
    double squares = 0, sizes = 0;
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t k = 0, i = row * width; k < width; k++, i++) {
            float miss = predictions[i] - (targets[i] - mean[k]) / std[k];
            double error = fabs((double)miss * std[k]);
            squares += error * error;
            sizes += error;
            if (gradient)
                gradient[i] = (squared ? 2 * miss : (float)((miss > 0) - (miss < 0))) * scale;
        }
    metrics[METRIC_TARGETS] = (double)(rows.end - rows.begin);
    metrics[METRIC_SQUARED_ERROR] = squares / width;
    metrics[METRIC_ABSOLUTE_ERROR] = sizes / width;
    metrics[METRIC_LOSS] = (squared ? squares : sizes) / width;
}

static Chunks chunks_for(const Op *op) {
    return chunks_of(tensor_rows(op->in[LOSS_OUTPUTS]), tensor_width(op->in[LOSS_OUTPUTS]));
}

static void measure_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    Range rows = chunk_range(chunks_for(op), index);
    double metrics[METRIC_COUNT] = {[METRIC_SAMPLES] = index ? 0 : op->in[LOSS_OUTPUTS]->shape.dims[0]};
    (op->type == &cross_entropy_op ? classify : regress)(op, work->data, rows, metrics);
    memcpy((double *)work->data->workspace + index * METRIC_COUNT, metrics, sizeof metrics);
}

static bool prepare(CpuCall *call) {
    call->threads = threads_for_values(call->threads, tensor_count(call->op->in[LOSS_OUTPUTS]));
    call->workspace_bytes = chunks_for(call->op).tasks * METRIC_COUNT * (int64_t)sizeof(double);
    return true;
}

static bool run(const CpuCall *call, const Operands *data) {
    int64_t tasks = chunks_for(call->op).tasks;
    parallel_for(call->threads, tasks, measure_chunk, &(Work){call, data});
    for (int64_t i = 0; i < tasks * METRIC_COUNT; i++)
        ((double *)data->in[LOSS_METRICS])[i % METRIC_COUNT] += ((const double *)data->workspace)[i];
    return true;
}

const CpuKernel cross_entropy_kernel = {&cross_entropy_op, run, prepare};
const CpuKernel regression_kernel = {&regression_op, run, prepare};
