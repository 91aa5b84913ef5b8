#include "core/engine/image_input.h"

#include "core/ops/crop.h"
#include "core/ops/image_edit.h"
#include "core/ops/mix.h"

static Tensor *in_batch(Graph *graph, Shape shape, DType dtype, int64_t offset) {
    return graph_tensor(graph,
                        (Tensor){.shape = shape, .dtype = dtype, .storage = STORAGE_BATCH, .offset = offset});
}

// One struct, or a list of them, for each of `rows`.
static Tensor *records(Graph *graph, int rows, size_t row_bytes, int64_t offset) {
    return in_batch(graph, (Shape)DIMS(rows, (int)row_bytes), DTYPE_U8, offset);
}

// For the ops that take two inputs, either of which may have failed.
static Tensor *apply(Graph *graph, Op op, size_t attribute_bytes) {
    op.training = true;
    op.layer = "input";
    return op.in[0] && op.in[1] ? graph_apply(graph, op, attribute_bytes) : NULL;
}

static Tensor *add_cropped(Graph *graph, const TrainingImages *images) {
    const PassLayout *layout = images->layout;
    const Field *field = images->field;
    Shape shape = field->shape;
    shape.dims[0] = images->samples;
    if (!layout->crops)
        return in_batch(graph, shape, field->dtype, layout->fields[images->input]);
    const int64_t room = layout->window_bytes ? layout->window_bytes : shape_count(field->shape);
    const CropAttributes crop = {field->shape, field_is_planar(field)};
    Tensor *windows =
               in_batch(graph, (Shape)DIMS(images->samples, (int)room), field->dtype, layout->fields[0]),
           *parts = windows ? records(graph, images->samples, sizeof(Crop), layout->crops) : NULL;
    return apply(graph, (Op){&crop_op, &crop, {windows, parts}}, sizeof crop);
}

static Tensor *add_edits(Graph *graph, const TrainingImages *images, Tensor *raw) {
    const int stages = augmentation_edits(&images->network->blueprint.augmentation);
    if (!stages)
        return raw;
    Tensor *lists =
        records(graph, images->samples, stages * sizeof(ImageEdit), images->layout->edits[images->input]);
    for (EditAttributes edit = {field_is_planar(images->field)}; edit.stage < stages; edit.stage++)
        raw = apply(graph, (Op){&image_edit_op, &edit, {raw, lists}}, sizeof edit);
    return raw;
}

static Tensor *add_normalised(Graph *graph, const TrainingImages *images, Tensor *raw) {
    const int64_t views = images->layout->views, blanks = images->layout->blanks[images->input];
    const InputAttributes input = {.planar = field_is_planar(images->field)};
    Op op = {.type = &input_op,
             .attributes = &input,
             .in = {raw, network_add_scaling(images->network, graph, images->input, raw->dtype)},
             .output_dtype = images->dtype};
    if (views && !(op.in[INPUT_VIEWS] = records(graph, images->samples, sizeof(View), views)))
        return NULL;
    if (blanks && !(op.in[INPUT_BLANKS] = records(graph, images->samples, sizeof(Blanks), blanks)))
        return NULL;
    return apply(graph, op, sizeof input);
}

Tensor *add_training_images(Graph *graph, TrainingImages images) {
    const int64_t mix = images.layout->mix;
    images.samples += mix != 0;
    Tensor *x = add_cropped(graph, &images);
    x = x ? add_edits(graph, &images, x) : NULL;
    x = x ? add_normalised(graph, &images, x) : NULL;
    return x && mix ? apply(graph, (Op){&mix_op, .in = {x, records(graph, 1, sizeof(Mix), mix)}}, 0) : x;
}
