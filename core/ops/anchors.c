#include "core/ops/anchors.h"

// [anchors, 2]: their widths and heights, or else their centres.
static const char *anchor_table(const AnchorGrid *grid, Onnx *onnx, bool of_sides) {
    float(*table)[2] = pool_alloc(onnx->pool, (size_t)grid->anchors, sizeof *table);
    onnx->graph->broken |= !table;
    for (int i = 0; table && i < grid->anchors; i++) {
        const BoundingBox box = anchor_at(grid, i);
        table[i][0] = of_sides ? box.right - box.left : (box.right + box.left) / 2;
        table[i][1] = of_sides ? box.bottom - box.top : (box.bottom + box.top) / 2;
    }
    return table ? onnx_floats(onnx, (Shape)DIMS(grid->anchors, 2), *table) : "";
}

static const char *decode(const AnchorGrid *grid, Onnx *onnx, const char *offsets) {
    const char *sides = anchor_table(grid, onnx, true),
               *moves =
                   ONNX_NODE(onnx, "Mul", {onnx_slice(onnx, offsets, -1, OFFSET_X, OFFSET_WIDTH), sides}),
               *centres = ONNX_NODE(onnx, "Add", {moves, anchor_table(grid, onnx, false)}),
               *growths = onnx_slice(onnx, offsets, -1, OFFSET_WIDTH, OFFSET_VALUES);
    growths = ONNX_NODE(onnx, "Exp", {ONNX_NODE(onnx, "Min", {growths, onnx_number(onnx, LARGEST_GROWTH)})});
    const char *grown = ONNX_NODE(onnx, "Mul", {growths, sides}),
               *halves = ONNX_NODE(onnx, "Mul", {grown, onnx_number(onnx, 0.5F)}),
               *first = ONNX_NODE(onnx, "Sub", {centres, halves}),
               *second = ONNX_NODE(onnx, "Add", {centres, halves}),
               *corners = ONNX_NODE(onnx, "Concat", {first, second}, {ONNX_INT("axis", 2)}),
               *least = onnx_number(onnx, 0);
    return ONNX_NODE(onnx, "Clip", {corners, least, onnx_number(onnx, 1)});
}

void anchors_to_onnx(const AnchorGrid *grid, const Tensor *outputs, Onnx *onnx, OnnxValue *boxes,
                     OnnxValue *scores) {
    const char *all = onnx_input(onnx, outputs),
               *offsets = onnx_slice(onnx, all, -1, offsets_place(grid, 0), tensor_width(outputs)),
               *logits = onnx_slice(onnx, all, -1, 0, offsets_place(grid, 0));
    offsets = ONNX_NODE(onnx, "Reshape", {offsets, ONNX_LIST(onnx, 0, grid->anchors, OFFSET_VALUES)});
    logits = ONNX_NODE(onnx, "Reshape", {logits, ONNX_LIST(onnx, 0, grid->anchors, grid->classes)});
    *boxes = (OnnxValue){decode(grid, onnx, offsets), DIMS(0, grid->anchors, 4)};
    *scores = (OnnxValue){ONNX_NODE(onnx, "Sigmoid", {logits}), DIMS(0, grid->anchors, grid->classes)};
}
