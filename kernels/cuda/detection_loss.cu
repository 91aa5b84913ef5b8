// Three steps: what each true box asks of its anchors, what each anchor stands for, and then the loss and
// its gradient, which may lie over the outputs.
#include "kernels/cuda/totals.cuh"

struct Matching {
    LossAttributes loss;
    const float *boxes; // [N, rows, BOX_VALUES]
    float *enough;      // [N, rows]
    int *matches;       // [N, anchors]
    unsigned *matched;  // [N]
    unsigned samples, rows;
};

KERNEL rate_true_boxes(Matching job) {
    const unsigned row = thread_number();
    if (row < job.samples)
        job.matched[row] = 0;
    if (row < job.samples * job.rows && job.boxes[row * BOX_VALUES + BOX_CLASS] >= 0)
        job.enough[row] = enough_iou(&job.loss.detection, job.boxes + row * BOX_VALUES);
}

KERNEL match_anchors(Matching job) {
    const DetectionRules &rules = job.loss.detection;
    const unsigned at = thread_number(), anchors = unsigned(rules.grid.anchors), sample = at / anchors;
    if (sample >= job.samples)
        return;
    const unsigned first = sample * job.rows;
    const int match = anchor_match(&rules, anchor_at(&rules.grid, int(at % anchors)),
                                   job.boxes + first * BOX_VALUES, job.enough + first, int(job.rows));
    job.matches[at] = match;
    if (match >= 0) // whole numbers add up the same in any order
        atomicAdd(&job.matched[sample], 1U);
}

// The totals are the loss of the logits, and that of the offsets.
template <class L> struct DetectionLoss : Matching {
    const void *outputs;
    void *gradient; // may be null, like the scaler
    const float *scaler;
    const StepValues *step;
    double *sums;
    unsigned width;

    DEVICE void add(unsigned piece, Totals<float> &totals) const {
        const AnchorGrid &grid = loss.detection.grid;
        const unsigned at = piece * BLOCK + threadIdx.x, sample = at / width;
        if (sample >= samples)
            return;
        const int place = int(at % width), past_logits = place - offsets_place(&grid, 0);
        const int anchor = past_logits < 0 ? place / grid.classes : past_logits / OFFSET_VALUES;
        const int match = matches[sample * unsigned(grid.anchors) + unsigned(anchor)];
        const float *row = boxes + (sample * rows + unsigned(max(match, 0))) * BOX_VALUES;
        const float value = load_one<L>(outputs, at), share = 1 / float(max(matched[sample], 1U));
        LossTerm term = {};
        if (past_logits < 0 && match != ANCHOR_IGNORED)
            term = focal_term(&loss, value, match >= 0 && int(row[BOX_CLASS]) == place % grid.classes);
        else if (match >= 0)
            term = regression_term(loss.curve, value - box_offset(anchor_at(&grid, anchor), box_in_row(row),
                                                                  past_logits % OFFSET_VALUES));
        totals.first += past_logits < 0 ? share * term.loss : 0;
        totals.second += past_logits < 0 ? 0 : share * term.loss;
        if (gradient)
            store_one<L>(gradient, at, share * term.slope * loss_gradient_scale(step, loss.output, scaler));
    }

    DEVICE void finish(Totals<double> totals) const {
        sums[SUM_SAMPLES] += samples;
        sums[SUM_TARGETS] += samples;
        sums[SUM_DIVISOR] += samples;
        sums[SUM_LOSS] += totals.first + totals.second;
        sums[SUM_BOX_LOSS] += totals.second;
    }
};

// The workspace has the partial totals, and then the three arrays of Matching.
static bool prepare(CudaCall *call) {
    const Tensor *boxes = call->op->in[LOSS_TARGETS];
    const int64_t for_anchors = loss_attributes(call->op)->detection.grid.anchors + 1;
    prepare_totals(call);
    call->workspace_bytes += (tensor_rows(boxes) + boxes->shape.dims[0] * for_anchors) * int64_t(sizeof(int));
    return true;
}

static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *outputs = call->op->in[LOSS_OUTPUTS], *boxes = call->op->in[LOSS_TARGETS];
    Matching job = {*loss_attributes(call->op), floats(data->in[LOSS_TARGETS])};
    job.samples = unsigned(boxes->shape.dims[0]);
    job.rows = unsigned(boxes->shape.dims[1]);
    const int64_t anchors = int64_t(job.samples) * job.loss.detection.grid.anchors;
    job.enough = floats(static_cast<Totals<double> *>(data->workspace) + MOST_TOTAL_BLOCKS);
    job.matches = reinterpret_cast<int *>(job.enough + tensor_rows(boxes));
    job.matched = reinterpret_cast<unsigned *>(job.matches + anchors);
    return launch_each(call, rate_true_boxes, tensor_rows(boxes), job) &&
           launch_each(call, match_anchors, anchors, job) && with_type(outputs->dtype, [&](auto layout) {
               return reduce_totals(
                   call,
                   DetectionLoss<decltype(layout)>{
                       job, data->in[LOSS_OUTPUTS], data->out[0], floats(data->in[LOSS_SCALER]), data->step,
                       static_cast<double *>(data->in[LOSS_SUMS]), unsigned(tensor_width(outputs))},
                   divide_up(tensor_count(outputs), BLOCK), data->workspace);
           });
}

const CudaKernel detection_loss_kernel = {"detection_loss", run, prepare};
