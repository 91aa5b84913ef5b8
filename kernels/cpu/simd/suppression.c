#include "core/ops/suppression.h"

#include "kernels/cpu/kernel.h"

typedef struct {
    const SuppressionAttributes *suppression;
    const float *outputs;
    float *found;
    int count;
} Photo;

static BoundingBox box_of(const Photo *photo, int place) {
    const AnchorGrid *grid = &photo->suppression->grid;
    const int anchor = place / grid->classes;
    return box_decode(anchor_at(grid, anchor), photo->outputs + offsets_place(grid, anchor));
}

// Few proposals lead their class for long enough to be decoded.
static inline void consider(const Photo *photo, Proposal own, int label, Proposal *best) {
    if (proposal_precedes(own, *best) &&
        box_survives(photo->suppression, box_of(photo, own.place), label, photo->found, photo->count))
        *best = own;
}

static Proposal next_of_class(const Photo *photo, int label, Proposal last) {
    const AnchorGrid *grid = &photo->suppression->grid;
    Proposal best = no_proposal(photo->suppression);
    for (int place = label, end = offsets_place(grid, 0); place < end; place += grid->classes) {
        const Proposal own = {photo->outputs[place], place};
        if (own.logit >= best.logit && proposal_precedes(last, own))
            consider(photo, own, label, &best);
    }
    return best;
}

static void suppress_photo(const void *context, int64_t sample, int thread) {
    const Work *work = context;
    const Op *op = work->call->op;
    const SuppressionAttributes *suppression = op->attributes;
    const int classes = suppression->grid.classes;
    Photo photo = {.suppression = suppression,
                   .outputs = (const float *)work->data->in[0] + sample * tensor_width(op->in[0]),
                   .found = (float *)work->data->out[0] + sample * suppression->rows * BOX_VALUES};
    Proposal *best = (Proposal *)work->data->workspace + (int64_t)thread * classes;
    for (int label = 0; label < classes; label++)
        best[label] = no_proposal(suppression);
    for (int anchor = 0, place = 0; anchor < suppression->grid.anchors; anchor++)
        for (int label = 0; label < classes; label++, place++)
            consider(&photo, (Proposal){photo.outputs[place], place}, label, &best[label]);
    while (photo.count < suppression->rows) {
        int label = 0;
        for (int other = 1; other < classes; other++)
            label = proposal_precedes(best[other], best[label]) ? other : label;
        const Proposal winner = best[label];
        const bool exists = winner.place >= 0;
        store_detection(photo.found + (int64_t)photo.count++ * BOX_VALUES,
                        exists ? box_of(&photo, winner.place) : (BoundingBox){0}, exists ? label : -1,
                        winner.logit);
        if (exists)
            best[label] = next_of_class(&photo, label, winner);
    }
}

static bool prepare(CpuCall *call) {
    const SuppressionAttributes *suppression = call->op->attributes;
    call->workspace_bytes = (int64_t)call->threads * suppression->grid.classes * (int64_t)sizeof(Proposal);
    return true;
}

static bool run(const CpuCall *call, const Operands *data) {
    parallel_for(call->threads, call->op->in[0]->shape.dims[0], suppress_photo, &(Work){call, data});
    return true;
}

const CpuKernel suppression_kernel = {&suppression_op, run, prepare};
