// Nearly every logit is of something that is not there, so runs of those go through vectors, and only the
// few others are taken one by one.
#include "core/ops/detection_loss.h"

#include "kernels/cpu/kernel.h"
#include "kernels/cpu/simd/softmax.h"

// Where the parts of the workspace begin, in floats.
typedef struct {
    Chunks anchors;  // of one photo
    int64_t matches; // I32 [N, anchors]
    int64_t shares;  // [N]: one over the number of matched anchors
    int64_t enough;  // [N, rows]
    int64_t losses;  // [N, chunks, 2]: of the logits and of the offsets
} Plan;

static const float *boxes_of(const Work *work, int64_t sample) {
    return (const float *)work->data->in[LOSS_TARGETS] +
           sample * work->call->op->in[LOSS_TARGETS]->shape.dims[1] * BOX_VALUES;
}

static void match_photo(const void *context, int64_t sample, int thread) {
    (void)thread;
    const Work *work = context;
    const Plan *plan = work->call->plan;
    const DetectionRules *rules = &loss_attributes(work->call->op)->detection;
    const AnchorGrid *grid = &rules->grid;
    const float *boxes = boxes_of(work, sample);
    int rows = work->call->op->in[LOSS_TARGETS]->shape.dims[1], matched = 0;
    float *workspace = work->data->workspace, *enough = workspace + plan->enough + sample * rows;
    int32_t *match = (int32_t *)workspace + plan->matches + sample * grid->anchors;
    while (rows > 0 && boxes[(rows - 1) * BOX_VALUES + BOX_CLASS] < 0)
        rows--;
    for (int64_t row = 0; row < rows; row++)
        enough[row] = enough_iou(rules, boxes + row * BOX_VALUES);
    for (int level = 0; level < grid->levels; level++)
        for (int down = 0; down < grid->cells[level].rows; down++)
            for (int across = 0; across < grid->cells[level].columns; across++)
                for (int shape = 0; shape < grid->shapes; shape++, match++) {
                    *match = anchor_match(rules, cell_anchor(grid, level, down, across, shape), boxes, enough,
                                          rows);
                    matched += *match >= 0;
                }
    workspace[plan->shares + sample] = 1 / (float)max64(matched, 1);
}

// For 0 <= x <= 1, by the series of 2 artanh(x / (2 + x)).
SPECIALISED Vec log1p_of_fraction(Vec x) {
    const Vec s = x / (2 + x), q = s * s;
    return 2 * s *
           (1 + q * (1.0F / 3 +
                     q * (1.0F / 5 + q * (1.0F / 7 + q * (1.0F / 9 + q * (1.0F / 11 + q * (1.0F / 13)))))));
}

typedef struct {
    const LossAttributes *loss;
    const float *outputs;
    float *gradient; // may be NULL, and may be the outputs
    float scale;     // of the gradient
} Photo;

static float absent_objects(const Photo *photo, Range places) {
    const float focal = photo->loss->focal, weight = 1 - photo->loss->detection.alpha;
    const Vec zero = splat(0), one = splat(1);
    Vec sum = zero;
    for (int64_t i = places.begin; i < places.end; i += LANES) {
        const Lanes lanes = first_lanes(places.end - i);
        const Vec logit = load_some(photo->outputs + i, lanes), small = vec_exp(smaller(logit, -logit));
        const Vec rest = log1p_of_fraction(small), plain = larger(zero, logit) + rest, part = 1 / (1 + small);
        const Vec yes = if_greater(logit, zero, one, small) * part,
                  no = if_greater(logit, zero, small, one) * part;
        const Vec damping =
            weight * (focal == 2 ? yes * yes : vec_exp(focal * (smaller(zero, logit) - rest)));
        sum += where_first(places.end - i, damping * plain, splat(0));
        if (photo->gradient)
            store_some(photo->gradient + i, photo->scale * damping * (yes + focal * no * plain), lanes);
    }
    return sum_lanes(sum);
}

static float apply_term(const Photo *photo, int64_t place, LossTerm term) {
    if (photo->gradient)
        photo->gradient[place] = photo->scale * term.slope;
    return term.loss;
}

static float logits_loss(const Photo *photo, const int32_t *matches, const float *boxes, Range anchors) {
    const int64_t classes = photo->loss->detection.grid.classes;
    int64_t done = anchors.begin * classes;
    float sum = 0;
    for (int64_t anchor = anchors.begin; anchor < anchors.end; anchor++) {
        if (matches[anchor] == ANCHOR_BACKGROUND)
            continue;
        const bool is_matched = matches[anchor] >= 0;
        const int64_t first =
            anchor * classes + (is_matched ? (int64_t)boxes[matches[anchor] * BOX_VALUES + BOX_CLASS] : 0);
        sum += absent_objects(photo, (Range){done, first});
        for (done = first; done < first + (is_matched ? 1 : classes); done++)
            sum +=
                apply_term(photo, done,
                           is_matched ? focal_term(photo->loss, photo->outputs[done], true) : (LossTerm){0});
    }
    return sum + absent_objects(photo, (Range){done, anchors.end * classes});
}

static float offsets_loss(const Photo *photo, const int32_t *matches, const float *boxes, Range anchors) {
    const AnchorGrid *grid = &photo->loss->detection.grid;
    float sum = 0;
    for (int anchor = (int)anchors.begin; anchor < anchors.end; anchor++)
        for (int i = 0, place = offsets_place(grid, anchor); i < OFFSET_VALUES; i++, place++) {
            LossTerm term = {0};
            if (matches[anchor] >= 0) {
                const BoundingBox box = box_in_row(boxes + (int64_t)matches[anchor] * BOX_VALUES);
                term = regression_term(photo->loss->curve,
                                       photo->outputs[place] - box_offset(anchor_at(grid, anchor), box, i));
            }
            sum += apply_term(photo, place, term);
        }
    return sum;
}

static void measure_chunk(const void *context, int64_t index, int thread) {
    (void)thread;
    const Work *work = context;
    const Operands *data = work->data;
    const Plan *plan = work->call->plan;
    const LossAttributes *loss = loss_attributes(work->call->op);
    const int64_t sample = index / plan->anchors.tasks,
                  start = sample * tensor_width(work->call->op->in[LOSS_OUTPUTS]);
    const Range anchors = chunk_range(plan->anchors, index % plan->anchors.tasks);
    float *workspace = data->workspace, *losses = workspace + plan->losses + 2 * index;
    const float share = workspace[plan->shares + sample];
    const int32_t *matches =
        (const int32_t *)workspace + plan->matches + sample * loss->detection.grid.anchors;
    const Photo photo = {.loss = loss,
                         .outputs = (const float *)data->in[LOSS_OUTPUTS] + start,
                         .gradient = data->out[0] ? (float *)data->out[0] + start : NULL,
                         .scale =
                             share * loss_gradient_scale(data->step, loss->output, data->in[LOSS_SCALER])};
    losses[0] = share * logits_loss(&photo, matches, boxes_of(work, sample), anchors);
    losses[1] = share * offsets_loss(&photo, matches, boxes_of(work, sample), anchors);
}

static bool prepare(CpuCall *call) {
    const AnchorGrid *grid = &loss_attributes(call->op)->detection.grid;
    const int64_t samples = call->op->in[LOSS_OUTPUTS]->shape.dims[0];
    Plan plan = {.anchors = chunks_of(grid->anchors, grid->classes + OFFSET_VALUES)};
    plan.matches = workspace_reserve(call, samples * grid->anchors);
    plan.shares = workspace_reserve(call, samples);
    plan.enough = workspace_reserve(call, tensor_rows(call->op->in[LOSS_TARGETS]));
    plan.losses = workspace_reserve(call, 2 * samples * plan.anchors.tasks);
    call->threads = threads_for_values(call->threads, tensor_count(call->op->in[LOSS_OUTPUTS]));
    call->plan = pool_copy(&call->pool, &plan, sizeof plan);
    return call->plan != NULL;
}

static bool run(const CpuCall *call, const Operands *data) {
    const Plan *plan = call->plan;
    const int samples = call->op->in[LOSS_OUTPUTS]->shape.dims[0];
    const int64_t tasks = samples * plan->anchors.tasks;
    parallel_for(call->threads, samples, match_photo, &(Work){call, data});
    parallel_for(call->threads, tasks, measure_chunk, &(Work){call, data});
    const float *losses = (const float *)data->workspace + plan->losses;
    double *sums = data->in[LOSS_SUMS];
    for (int64_t i = 0; i < tasks; i++, losses += 2) {
        sums[SUM_LOSS] += (double)losses[0] + losses[1];
        sums[SUM_BOX_LOSS] += losses[1];
    }
    sums[SUM_SAMPLES] += samples;
    sums[SUM_TARGETS] += samples;
    sums[SUM_DIVISOR] += samples;
    return true;
}

const CpuKernel detection_loss_kernel = {&detection_loss_op, run, prepare};
