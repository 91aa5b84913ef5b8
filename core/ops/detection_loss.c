#include "core/ops/detection_loss.h"

// Matching is a choice and not a sum, so the reference makes it in floats, as the kernels do.
typedef struct {
    const LossAttributes *loss;
    float boxes[MOST_TRUE_BOXES][BOX_VALUES], enough[MOST_TRUE_BOXES];
    int rows;
    const double *outputs;
    double *gradient; // may be NULL
    double scale;     // of the gradient
} Photo;

static int match_of(const Photo *photo, int anchor) {
    const DetectionRules *rules = &photo->loss->detection;
    return anchor_match(rules, anchor_at(&rules->grid, anchor), *photo->boxes, photo->enough, photo->rows);
}

static double focal_loss(const Photo *photo, int place, bool is_object) {
    const double sign = is_object ? 1 : -1, right = 1 / (1 + exp(-sign * photo->outputs[place])),
                 wrong = 1 / (1 + exp(sign * photo->outputs[place])), focal = photo->loss->focal,
                 alpha = photo->loss->detection.alpha,
                 weight = (is_object ? alpha : 1 - alpha) * pow(wrong, focal);
    if (photo->gradient)
        photo->gradient[place] = photo->scale * sign * weight * (focal * right * log(right) - wrong);
    return -weight * log(right);
}

static double offset_loss(const Photo *photo, int place, double wanted) {
    const RegressionCurve curve = photo->loss->curve;
    const double miss = photo->outputs[place] - wanted;
    const bool is_near = fabs(miss) < curve.delta;
    if (photo->gradient)
        photo->gradient[place] =
            photo->scale * (is_near ? 2 * curve.curvature * miss : copysign(curve.slope, miss));
    return is_near ? curve.curvature * miss * miss : curve.slope * (fabs(miss) - curve.delta / 2);
}

static void add_photo(Photo *photo, double *sums) {
    const AnchorGrid *grid = &photo->loss->detection.grid;
    int matched = 0;
    for (int anchor = 0; anchor < grid->anchors; anchor++)
        matched += match_of(photo, anchor) >= 0;
    const double share = 1 / fmax(matched, 1);
    photo->scale *= share;
    for (int anchor = 0; anchor < grid->anchors; anchor++) {
        const int match = match_of(photo, anchor);
        const float *row = match >= 0 ? photo->boxes[match] : NULL;
        for (int k = 0; match != ANCHOR_IGNORED && k < grid->classes; k++)
            sums[SUM_LOSS] +=
                share * focal_loss(photo, anchor * grid->classes + k, row && (int)row[BOX_CLASS] == k);
        for (int i = 0; row && i < OFFSET_VALUES; i++) {
            const double loss = share * offset_loss(photo, offsets_place(grid, anchor) + i,
                                                    box_offset(anchor_at(grid, anchor), box_in_row(row), i));
            sums[SUM_LOSS] += loss;
            sums[SUM_BOX_LOSS] += loss;
        }
    }
    sums[SUM_SAMPLES] += 1;
    sums[SUM_TARGETS] += 1;
    sums[SUM_DIVISOR] += 1;
}

static void reference(const Op *op, const Operands *data) {
    const int64_t width = tensor_width(op->in[LOSS_OUTPUTS]);
    const double *targets = data->in[LOSS_TARGETS], *scaler = data->in[LOSS_SCALER];
    Photo photo = {.loss = loss_attributes(op), .rows = op->in[LOSS_TARGETS]->shape.dims[1]};
    for (int n = 0; n < op->in[LOSS_OUTPUTS]->shape.dims[0]; n++) {
        for (int row = 0; row < photo.rows; row++) {
            for (int i = 0; i < BOX_VALUES; i++)
                photo.boxes[row][i] = (float)*targets++;
            photo.enough[row] = enough_iou(&photo.loss->detection, photo.boxes[row]);
        }
        photo.outputs = (const double *)data->in[LOSS_OUTPUTS] + n * width;
        photo.gradient = data->out[0] ? (double *)data->out[0] + n * width : NULL;
        photo.scale = data->step->loss_weights[photo.loss->output] * (scaler ? scaler[SCALER_SCALE] : 1);
        add_photo(&photo, data->in[LOSS_SUMS]);
    }
}

static Interval domain(const Op *op, int slot) {
    (void)op;
    return slot == LOSS_TARGETS ? (Interval){0, 1} : slot == LOSS_SCALER ? (Interval){1, 2} : (Interval){0};
}

// Random rows hold crowds, boxes of no area, boxes past the edge, two classes and none.
#define DETECT(samples, classes, rows, reach)                                          \
    {SMALL_GRID_OUTPUTS(samples, classes), DTYPE_F32, -(reach), reach},                \
        {DIMS(samples, rows, BOX_VALUES), DTYPE_F32, -0.1, (classes) > 1 ? 1.2 : 1}, { \
        DIMS(SUM_COUNT), DTYPE_F64                                                     \
    }

static const OpSample samples[] = {
    {&(LossAttributes){.focal = 2, .curve = {0.1F, 5, 1}, .detection = {SMALL_GRID(3), 0.5F, 0.4F, 0.25F}},
     {DETECT(9, 3, 23, 4)}},
    {&(LossAttributes){
         .output = 1, .focal = 1.5F, .curve = {1, 1, 2}, .detection = {SMALL_GRID(131), 0.5F, 0.5F, 0.4F}},
     {DETECT(4, 131, 12, 25), [LOSS_SCALER] = {DIMS(SCALER_COUNT), .low = 100, .high = 200}}},
    {&(LossAttributes){.curve = {.slope = 1}, .detection = {SMALL_GRID(1), 0.3F, 0.1F, 0.5F}},
     {DETECT(30, 1, 3, 3)}},
    {&(LossAttributes){.focal = 2, .curve = {0.1F, 5, 1}, .detection = {SMALL_GRID(5), 0.5F, 0.4F, 0.25F}},
     {DETECT(3, 5, 40, 4)},
     .evaluating = true},
};

const OpType detection_loss_op = {
    .name = "detection_loss",
    .infer = loss_infer,
    .reference = reference,
    .domain = domain,
    OP_SAMPLES(samples),
    .rewrites = SLOT(LOSS_SUMS),
    .in_place = true,
    .is_loss = true,
};
