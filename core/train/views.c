#include "core/train/views.h"

#include "core/ops/pointwise.h"
#include "core/ops/softmax.h"

// Views from 0 on are the image, its mirror, and both moved a pixel one way and then the other. A crop's own
// shifts are large, so those after cropping are too.
int view_shift(const Engine *engine, int view) {
    static const int directions[] = {0, 1, -1};
    const int *dims = engine->input->shape.dims;
    return directions[view / 2] * (engine->dataset->crops ? (int)max64(1, min64(dims[1], dims[2]) / 16) : 1);
}

static Tensor *apply(Graph *graph, Op op) {
    op.layer = "views";
    return op.in[0] ? graph_apply(graph, op, 0) : NULL;
}

static Tensor *move_pixels(const Engine *engine, Graph *graph, Tensor *pixels, InputAttributes move) {
    if (!pixels || !input_augments(&move, false))
        return pixels;
    if (pixels->dtype != DTYPE_F32) {
        refuse("--tta on masks needs precision: fp32 or tf32");
        return NULL;
    }
    Tensor *ones = graph_tensor(graph, (Tensor){DIMS(2, tensor_width(pixels)), .storage = STORAGE_CONSTANTS,
                                                .offset = scaling_offset(engine, SCALING_TARGETS)});
    return ones ? graph_apply(graph, (Op){&input_op, &move, {pixels, ones}, .layer = "views"}, sizeof move)
                : NULL;
}

// Puts each pixel's probabilities back where the pixel was. Those that left the view get zeros, so they are
// averaged over the other views.
static Tensor *undo_view(const Engine *engine, Graph *graph, Tensor *probabilities, int view) {
    Tensor *unflipped = move_pixels(engine, graph, probabilities, (InputAttributes){.test_flip = view % 2});
    return move_pixels(engine, graph, unflipped, (InputAttributes){.test_shift = -view_shift(engine, view)});
}

// The logarithms of the summed probabilities are logits for their mean, so the loss needs no change.
Tensor *views_add(const Engine *engine, Pass *pass, PassLayout layout) {
    Graph *graph = &pass->graph;
    const int *dims = engine->input->shape.dims;
    bool classifies = engine->settings->task != TASK_NUMBERS, masks = engine->settings->task == TASK_PIXELS;
    int views = engine->dataset->augmentation.shift || (engine->dataset->crops && min64(dims[1], dims[2]) > 1)
                    ? 6
                    : 2;
    Tensor *sum = NULL;
    for (int view = 0; view < views && (sum || view == 0); view++) {
        Tensor *outputs = pass_add_model(engine, pass, layout, view);
        outputs = classifies ? apply(graph, (Op){&softmax_op, .in = {outputs}}) : outputs;
        outputs = masks ? undo_view(engine, graph, outputs, view) : outputs;
        sum = sum ? apply(graph, (Op){&pointwise_op, .in = {outputs, [OP_ADDEND] = sum}}) : outputs;
    }
    Activation finish = {classifies ? ACTIVATION_LOG : ACTIVATION_SCALE, 1 / (float)views};
    return apply(graph, (Op){&pointwise_op, .in = {sum}, .activation = finish});
}
