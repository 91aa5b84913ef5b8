#include "core/ops/loss.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/softmax.h"

// Up to this many classes a row would leave most lanes idle, so each lane takes a row of its own.
enum { FEW_CLASSES = 32 };

typedef struct {
    const float *logits;
    const int32_t *labels;
    float *gradient; // may be NULL, and may be the logits
    int64_t *confusion;
    int64_t classes, width;         // a row may end in padding
    float right_share, class_share; // of the wanted probability: the label's own, and every class's
    float scale;
    double *sums;
    int32_t *own_confusion; // for few classes, which threads would otherwise all count in one cache line
} CrossEntropy;

static inline void count_prediction(const CrossEntropy *job, int64_t label, int64_t predicted) {
    if (job->own_confusion)
        job->own_confusion[label * job->classes + predicted]++;
    else if (job->confusion)
        __atomic_fetch_add(&job->confusion[label * job->classes + predicted], 1, __ATOMIC_RELAXED);
}

// Sums over some samples. Each shortfall is from the largest logit: that of the wanted probabilities, and
// of the label alone.
typedef struct {
    float samples, correct, log_sums, shortfalls, label_shortfalls;
} LossSums;

static inline void add_sums(const CrossEntropy *job, LossSums some) {
    job->sums[SUM_TARGETS] += some.samples;
    job->sums[SUM_DIVISOR] += some.samples;
    job->sums[SUM_LOSS] += some.log_sums + some.shortfalls;
    job->sums[SUM_LOG_LOSS] += some.log_sums + some.label_shortfalls;
    job->sums[SUM_CORRECT] += some.correct;
}

static int64_t place_of(const float *values, int64_t count, float value) {
    int64_t place = 0;
    while (place < count - 1 && values[place] != value)
        place++;
    return place;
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
    const int64_t predicted = place_of(logits, classes, largest);
    Vec below = splat(0);
    for (int64_t i = 0; job->class_share > 0 && i < classes; i += LANES)
        below +=
            where_first(classes - i, largest - load_some(logits + i, first_lanes(classes - i)), splat(0));
    float own = largest - logits[label],
          shortfall = job->right_share * own + job->class_share * sum_lanes(below);
    float sum = row_exp_sum(logits, classes, largest, gradient);
    add_sums(job, (LossSums){1, (float)(predicted == label), logf(sum), shortfall, own});
    count_prediction(job, label, predicted);
    if (gradient) {
        row_rescale(gradient, classes, job->scale / sum, -job->scale * job->class_share);
        gradient[label] -= job->scale * job->right_share;
    }
}

// Each sum is from 1 to FEW_CLASSES, so their product is in range, and one logarithm serves them all.
SPECIALISED float sum_of_logs(Vec sums) {
    double products[2] = {1, 1};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        products[lane % 2] *= sums[lane];
    return (float)log(products[0] * products[1]);
}

// Up to LANES rows of few classes.
SPECIALISED void classify_lanes(const CrossEntropy *job, int64_t first, int64_t count) {
    const int64_t classes = job->classes, width = job->width;
    const IntVec labels = (IntVec)load_some((const float *)(job->labels + first), first_lanes(count)) |
                          (lane_numbers() >= (int32_t)count),
                 is_counted = labels >= 0;
    const Vec zero = splat(0), one = splat(1), other = splat(job->class_share),
              right = other + job->right_share;
    const float *logits = job->logits + first * width;
    Vec values[FEW_CLASSES], largest = splat(-INFINITY), predicted = zero, sum = zero, shortfall = zero,
                             label_shortfall = zero;
    for (int64_t k = 0; k < classes; k++) {
        Vec column = zero;
        UNROLLED
        for (int lane = 0; lane < LANES; lane++)
            column[lane] = lane < count ? logits[lane * width + k] : 0;
        predicted = if_greater(column, largest, splat((float)k), predicted);
        largest = larger(largest, column);
        values[k] = column;
    }
    for (int k = 0; k < classes; k++) {
        shortfall += (largest - values[k]) * if_equal(labels, (IntVec){0} + k, right, other);
        label_shortfall = if_equal(labels, (IntVec){0} + k, largest - values[k], label_shortfall);
        values[k] = vec_exp(values[k] - largest);
        sum += values[k];
    }
    const IntVec predictions = __builtin_convertvector(predicted, IntVec);
    add_sums(job, (LossSums){.samples = sum_lanes((Vec)(is_counted & (IntVec)one)),
                             .correct = sum_lanes(if_equal(labels, predictions, one, zero)),
                             .log_sums = sum_of_logs(if_equal(is_counted, (IntVec){0}, one, sum)),
                             .shortfalls = sum_lanes((Vec)(is_counted & (IntVec)shortfall)),
                             .label_shortfalls = sum_lanes(label_shortfall)});
    for (int lane = 0; job->confusion && lane < count; lane++)
        if (labels[lane] >= 0)
            count_prediction(job, labels[lane], predictions[lane]);
    for (int k = 0; job->gradient && k < classes; k++) {
        const Vec slopes = (values[k] / sum - if_equal(labels, (IntVec){0} + k, right, other)) * job->scale,
                  column = (Vec)(is_counted & (IntVec)slopes);
        float *gradient = job->gradient + first * width + k;
        for (int lane = 0; lane < count; lane++)
            gradient[lane * width] = column[lane];
    }
}

static float gradient_scale(const Op *op, const Operands *data) {
    return loss_gradient_scale(data->step, loss_attributes(op)->output, data->in[LOSS_SCALER]);
}

static void classify(const Op *op, const Operands *data, Range rows, double *sums) {
    const float smoothing = (float)loss_attributes(op)->label_smoothing;
    const int classes = loss_classes(op), width = tensor_width(op->in[LOSS_OUTPUTS]);
    CrossEntropy job = {.logits = data->in[LOSS_OUTPUTS],
                        .labels = data->in[LOSS_TARGETS],
                        .gradient = data->out[0],
                        .confusion = data->in[LOSS_CONFUSION],
                        .classes = classes,
                        .width = width,
                        .right_share = 1 - smoothing,
                        .class_share = smoothing / (float)classes,
                        .scale = gradient_scale(op, data),
                        .sums = sums};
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
        if (rows.end - row >= LANES)
            classify_lanes(&job, row, LANES);
        else
            classify_lanes(&job, row, rows.end - row);
    for (int i = 0; job.confusion && i < classes * classes; i++)
        if (counts[i])
            __atomic_fetch_add(&job.confusion[i], counts[i], __ATOMIC_RELAXED);
}

static inline float weight_at(const Operands *data, int slot, int64_t index) {
    return data->in[slot] ? ((const float *)data->in[slot])[index] : 1;
}

// A row of weighted_cross_entropy.
typedef struct {
    const float *logits, *soft; // `soft` is NULL where the target is a class
    int64_t label;
    float largest, log_sum, weight;
} WeightedRow;

static inline float target_at(const WeightedRow *row, int64_t k) {
    return row->soft ? row->soft[k] : (float)(k == row->label);
}

static inline LossTerm term_at(const Op *op, const Operands *data, const WeightedRow *row, int64_t k) {
    const LossAttributes *loss = loss_attributes(op);
    const float smoothing = (float)loss->label_smoothing,
                wanted = target_at(row, k) * (1 - smoothing) + smoothing / (float)loss_classes(op);
    return wanted == 0 ? (LossTerm){0}
                       : class_term(wanted * row->weight * weight_at(data, LOSS_CLASS_WEIGHTS, k),
                                    row->logits[k] - row->largest - row->log_sum, loss->focal);
}

static void classify_weighted_row(const Op *op, const Operands *data, int64_t index, double *sums) {
    const int64_t classes = loss_classes(op);
    float *gradient = data->out[0] ? (float *)data->out[0] + index * classes : NULL;
    WeightedRow row = {.logits = (const float *)data->in[LOSS_OUTPUTS] + index * classes,
                       .weight = weight_at(data, LOSS_SAMPLE_WEIGHTS, index / loss_places(op))};
    if (op->in[LOSS_TARGETS]->dtype == DTYPE_I32) {
        row.label = ((const int32_t *)data->in[LOSS_TARGETS])[index];
    } else {
        row.soft = (const float *)data->in[LOSS_TARGETS] + index * classes;
        row.label = place_of(row.soft, classes, row_max(row.soft, classes));
    }
    if (row.label < 0) {
        if (gradient)
            memset(gradient, 0, (size_t)classes * sizeof *gradient);
        return;
    }
    row.largest = row_max(row.logits, classes);
    row.log_sum = logf(row_exp_sum(row.logits, classes, row.largest, NULL));
    const int64_t predicted = place_of(row.logits, classes, row.largest);
    float pull = 0;
    for (int64_t k = 0; k < classes; k++) {
        const LossTerm term = term_at(op, data, &row, k);
        sums[SUM_LOSS] += term.loss;
        sums[SUM_LOG_LOSS] += target_at(&row, k) * (row.largest - row.logits[k] + row.log_sum);
        pull += term.slope;
    }
    const float scale = gradient_scale(op, data);
    for (int64_t k = 0; gradient && k < classes; k++)
        gradient[k] =
            (expf(row.logits[k] - row.largest - row.log_sum) * pull - term_at(op, data, &row, k).slope) *
            scale;
    sums[SUM_TARGETS] += 1;
    sums[SUM_DIVISOR] += row.weight * (row.soft ? 1 : weight_at(data, LOSS_CLASS_WEIGHTS, row.label));
    sums[SUM_CORRECT] += predicted == row.label;
    if (data->in[LOSS_CONFUSION])
        __atomic_fetch_add((int64_t *)data->in[LOSS_CONFUSION] + row.label * classes + predicted, 1,
                           __ATOMIC_RELAXED);
}

static inline LossTerm regress(const LossAttributes *loss, float miss, float std, double *sums) {
    const double error = fabs((double)miss * std);
    LossTerm term = regression_term(loss->curve, miss);
    term.loss *= regression_unit(loss->curve, std);
    sums[SUM_SQUARED_ERROR] += error * error;
    sums[SUM_ABSOLUTE_ERROR] += error;
    return term;
}

static inline LossTerm decide(const LossAttributes *loss, float logit, float target, float positive_weight,
                              double *sums) {
    const bool predicted = logit > loss->threshold, actual = target > 0.5F;
    sums[SUM_CORRECT] += predicted == actual;
    sums[SUM_TRUE_POSITIVES] += predicted && actual;
    return binary_term(logit, target, positive_weight, loss->focal);
}

// Regression and binary cross-entropy.
static void compare_values(const Op *op, const Operands *data, Range rows, double *restrict sums) {
    const LossAttributes loss = *loss_attributes(op);
    const int width = tensor_width(op->in[LOSS_OUTPUTS]);
    const float *outputs = data->in[LOSS_OUTPUTS], *targets = data->in[LOSS_TARGETS],
                *mean = data->in[LOSS_SCALING], *std = mean ? mean + width : NULL,
                scale = gradient_scale(op, data) / (float)width;
    float *gradient = data->out[0];
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float weight = weight_at(data, LOSS_SAMPLE_WEIGHTS, row);
        for (int64_t k = 0, i = row * width; k < width; k++, i++) {
            const bool present = !isnan(targets[i]);
            const LossTerm term =
                !present ? (LossTerm){0}
                : mean   ? regress(&loss, outputs[i] - (targets[i] - mean[k]) / std[k], std[k], sums)
                       : decide(&loss, outputs[i], targets[i], weight_at(data, LOSS_CLASS_WEIGHTS, k), sums);
            sums[SUM_TARGETS] += present;
            sums[SUM_DIVISOR] += present ? weight : 0;
            sums[SUM_LOSS] += weight * term.loss;
            if (gradient)
                gradient[i] = term.slope * weight * scale;
        }
    }
    for (int i = SUM_TARGETS; i < SUM_COUNT; i++)
        sums[i] /= width;
}

static Chunks chunks_for(const Op *op) {
    return chunks_of(tensor_rows(op->in[LOSS_OUTPUTS]), tensor_width(op->in[LOSS_OUTPUTS]));
}

static void measure_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Op *op = work->call->op;
    Range rows = chunk_range(chunks_for(op), index);
    double sums[SUM_COUNT] = {[SUM_SAMPLES] = index ? 0 : op->in[LOSS_OUTPUTS]->shape.dims[0]};
    if (op->type == &weighted_cross_entropy_op)
        for (int64_t row = rows.begin; row < rows.end; row++)
            classify_weighted_row(op, work->data, row, sums);
    else
        (op->type == &cross_entropy_op ? classify : compare_values)(op, work->data, rows, sums);
    memcpy((double *)work->data->workspace + index * SUM_COUNT, sums, sizeof sums);
}

static bool prepare(CpuCall *call) {
    enum { COPIES_FOR_AN_EXP = 4 }; // that could be made in its time
    call->threads =
        threads_for_values(call->threads, COPIES_FOR_AN_EXP * tensor_count(call->op->in[LOSS_OUTPUTS]));
    call->workspace_bytes = chunks_for(call->op).tasks * SUM_COUNT * (int64_t)sizeof(double);
    return true;
}

static bool run(const CpuCall *call, const Operands *data) {
    int64_t tasks = chunks_for(call->op).tasks;
    parallel_for(call->threads, tasks, measure_chunk, &(Work){call, data});
    for (int64_t i = 0; i < tasks * SUM_COUNT; i++)
        ((double *)data->in[LOSS_SUMS])[i % SUM_COUNT] += ((const double *)data->workspace)[i];
    return true;
}

const CpuKernel cross_entropy_kernel = {&cross_entropy_op, run, prepare};
const CpuKernel weighted_cross_entropy_kernel = {&weighted_cross_entropy_op, run, prepare};
const CpuKernel binary_cross_entropy_kernel = {&binary_cross_entropy_op, run, prepare};
const CpuKernel regression_kernel = {&regression_op, run, prepare};
