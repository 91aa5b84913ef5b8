// First a block for each class of each photo finds its best proposal. Then a block for each photo picks the
// detections one after the other.
#include "kernels/cuda/launch.cuh"

// The result is in every thread, which also sees what the others stored before.
DEVICE Proposal block_best(Proposal own) {
    __shared__ Proposal warps[BLOCK / WARP];
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
        const Proposal other = {__shfl_xor_sync(WHOLE_WARP, own.logit, distance),
                                __shfl_xor_sync(WHOLE_WARP, own.place, distance)};
        own = proposal_precedes(other, own) ? other : own;
    }
    __syncthreads(); // the call before may still be reading
    if (threadIdx.x % WARP == 0)
        warps[threadIdx.x / WARP] = own;
    __syncthreads();
    for (const Proposal &other : warps)
        own = proposal_precedes(other, own) ? other : own;
    return own;
}

template <class L> struct Suppression {
    SuppressionAttributes rules;
    const void *outputs;
    float *found;
    Proposal *best; // [N, classes]
    unsigned width;

    DEVICE BoundingBox box_of(unsigned sample, int place) const {
        const int anchor = place / rules.grid.classes;
        float offsets[OFFSET_VALUES];
        for (int i = 0; i < OFFSET_VALUES; i++)
            offsets[i] =
                load_one<L>(outputs, sample * width + unsigned(offsets_place(&rules.grid, anchor) + i));
        return box_decode(anchor_at(&rules.grid, anchor), offsets);
    }

    DEVICE float *found_in(unsigned sample) const {
        return found + sample * unsigned(rules.rows) * BOX_VALUES;
    }

    // After the photo's first `count` detections, of which `last` was the latest in this class.
    DEVICE Proposal next_of_class(unsigned sample, int label, Proposal last, int count) const {
        Proposal next = no_proposal(&rules);
        for (int anchor = int(threadIdx.x); anchor < rules.grid.anchors; anchor += int(BLOCK)) {
            const int place = anchor * rules.grid.classes + label;
            const Proposal own = {load_one<L>(outputs, sample * width + unsigned(place)), place};
            if (proposal_precedes(own, next) && proposal_precedes(last, own) &&
                box_survives(&rules, box_of(sample, place), label, found_in(sample), count))
                next = own;
        }
        return block_best(next);
    }
};

template <class L> KERNEL find_leaders(Suppression<L> job) {
    const unsigned classes = unsigned(job.rules.grid.classes);
    const Proposal leader =
        job.next_of_class(blockIdx.x / classes, int(blockIdx.x % classes), {INFINITY, 0}, 0);
    if (threadIdx.x == 0)
        job.best[blockIdx.x] = leader;
}

template <class L> KERNEL pick_detections(Suppression<L> job) {
    const unsigned sample = blockIdx.x, classes = unsigned(job.rules.grid.classes);
    Proposal *best = job.best + sample * classes;
    for (int count = 0; count < job.rules.rows; count++) {
        Proposal winner = no_proposal(&job.rules);
        for (unsigned label = threadIdx.x; label < classes; label += BLOCK)
            winner = proposal_precedes(best[label], winner) ? best[label] : winner;
        winner = block_best(winner);
        const int label = winner.place < 0 ? -1 : winner.place % int(classes);
        if (threadIdx.x == 0)
            store_detection(job.found_in(sample) + count * BOX_VALUES,
                            label < 0 ? BoundingBox{} : job.box_of(sample, winner.place), label,
                            winner.logit);
        if (label < 0)
            continue;
        __syncthreads();
        const Proposal next = job.next_of_class(sample, label, winner, count + 1);
        if (threadIdx.x == unsigned(label) % BLOCK) // the only one that reads it
            best[label] = next;
    }
}

static int64_t leaders_of(const CudaCall *call) {
    return int64_t(call->op->in[0]->shape.dims[0]) * attributes_of<SuppressionAttributes>(call).grid.classes;
}

static bool prepare(CudaCall *call) {
    call->workspace_bytes = leaders_of(call) * int64_t(sizeof(Proposal));
    return true;
}

static bool run(const CudaCall *call, const Operands *data) {
    const Tensor *outputs = call->op->in[0];
    return with_type(outputs->dtype, [&](auto layout) {
        using L = decltype(layout);
        const Suppression<L> job = {attributes_of<SuppressionAttributes>(call), data->in[0],
                                    floats(data->out[0]), static_cast<Proposal *>(data->workspace),
                                    unsigned(tensor_width(outputs))};
        return launch(call, find_leaders<L>, dim3(unsigned(leaders_of(call))), dim3(BLOCK), job) &&
               launch(call, pick_detections<L>, dim3(unsigned(outputs->shape.dims[0])), dim3(BLOCK), job);
    });
}

const CudaKernel suppression_kernel = {"suppression", run, prepare};
