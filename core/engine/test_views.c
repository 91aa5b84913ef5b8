#include "core/engine/test_views.h"

#include <assert.h>

#include "core/ops/pointwise.h"
#include "core/ops/softmax.h"

static int64_t shorter_side(const Network *network) {
    const int *dims = network_input(network, schema_image(network->blueprint.schema))->shape.dims;
    return min64(dims[1], dims[2]);
}

int test_view_count(const Network *network) {
    const Augmentation *augment = &network->blueprint.augmentation;
    return augment->shift || (augmentation_crops(augment) && shorter_side(network) > 1) ? 6 : 2;
}

// A crop's own shifts are large, so those after cropping are too. They bring in more of the photo, not black.
View test_view(const Network *network, int view) {
    static const int directions[] = {0, 1, -1};
    const Augmentation *augment = &network->blueprint.augmentation;
    const bool crops = augmentation_crops(augment);
    const int16_t shift =
        (int16_t)(directions[view / 2] * (crops ? max64(1, shorter_side(network) / 16) : 1));
    return (View){.shift = {shift, shift},
                  .flip = {false, view % 2},
                  .reflect = crops || augment->shift_mode == SHIFT_REFLECT};
}

static Tensor *apply(Graph *graph, Op op) {
    op.layer = "views";
    return op.in[0] ? graph_apply(graph, op, 0) : NULL;
}

static Tensor *move_pixels(Graph *graph, Tensor *pixels, View view, int64_t ones_offset) {
    const InputAttributes move = {.view = view};
    if (!pixels || !view_moves(&view))
        return pixels;
    if (pixels->dtype != DTYPE_F32) {
        refuse("--tta on masks needs precision: fp32 or tf32");
        return NULL;
    }
    Tensor *ones = graph_tensor(graph, (Tensor){.shape = DIMS(2, tensor_width(pixels)),
                                                .storage = STORAGE_CONSTANTS,
                                                .offset = ones_offset});
    return ones ? graph_apply(graph, (Op){&input_op, &move, {pixels, ones}, .layer = "views"}, sizeof move)
                : NULL;
}

// What is averaged: probabilities for classes, and otherwise the outputs themselves. Each pixel's go back to
// where it was. Those that left the view get zeros, so they are averaged over the other views.
static Tensor *view_answer(const Network *network, Graph *graph, int index, int view, Tensor *output) {
    const Head *head = &network->heads.items[index];
    const int64_t ones = network->output_scalings[index];
    if (head_type(head)->target == TARGET_CLASS)
        output = apply(graph, (Op){&softmax_op, .in = {output}});
    if (!field_has_places(head->field))
        return output;
    const View seen = test_view(network, view);
    output = move_pixels(graph, output, (View){.flip = {seen.flip[0], seen.flip[1]}}, ones);
    return move_pixels(graph, output, (View){.shift = {(int16_t)-seen.shift[0], (int16_t)-seen.shift[1]}},
                       ones);
}

bool test_views_add(const Network *network, Graph *graph, int view, Tensor *const *outputs, Tensor **sums) {
    assert(!network_finds_boxes(network));
    for (int i = 0; i < network->heads.count; i++) {
        Tensor *answer = view_answer(network, graph, i, view, outputs[i]);
        sums[i] = view ? apply(graph, (Op){&pointwise_op, .in = {answer, [OP_ADDEND] = sums[i]}}) : answer;
        if (!sums[i])
            return false;
    }
    return true;
}

// The logarithms of the summed probabilities are logits for their mean.
bool test_views_average(const Network *network, Graph *graph, Tensor **sums) {
    for (int i = 0; i < network->heads.count; i++) {
        const bool classifies = head_type(&network->heads.items[i])->target == TARGET_CLASS;
        const Activation finish = {classifies ? ACTIVATION_LOG : ACTIVATION_SCALE,
                                   1 / (float)test_view_count(network)};
        sums[i] = apply(graph, (Op){&pointwise_op, .in = {sums[i]}, .activation = finish});
        if (!sums[i])
            return false;
    }
    return true;
}
