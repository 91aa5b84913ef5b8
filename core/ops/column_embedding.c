#include "core/ops/column_embedding.h"

static bool infer(const Op *op, Tensor out[OP_OUTPUTS]) {
    const ColumnSizes sizes = column_sizes(op);
    if (!shape_check_size((Shape)DIMS(sizes.rows, sizes.columns, sizes.size)))
        return false;
    out[0] = (Tensor){op->in[COLUMNS_X]->shape, op->output_dtype};
    out[0].shape.dims[out[0].shape.rank - 1] *= sizes.size;
    return true;
}

static Op gradient(const Op *forward, Tensor *output_gradient) {
    Op op = {.type = &column_embedding_backward_op,
             .in = {output_gradient, forward->in[COLUMNS_WEIGHT], NULL, forward->in[COLUMNS_KNOTS]}};
    op.in[COLUMNS_BACKWARD_X] = forward->in[COLUMNS_X];
    return op;
}

static double ramp(const double *ends, double x) {
    return fmin(fmax((x - ends[0]) / fmax(ends[1] - ends[0], NARROWEST_BIN), 0), 1);
}

// Going forward, the value's vector gains from this one. Going backward, this one's gradient gains from it.
static void add_term(const Op *op, const Operands *data, int64_t value, int slot, int64_t row,
                     double factor) {
    const int64_t size = column_sizes(op).size;
    for (int64_t i = 0; i < size; i++)
        if (op->type == &column_embedding_op)
            ((double *)data->out[0])[value * size + i] += factor * ((double *)data->in[slot])[row * size + i];
        else if (data->out[slot])
            ((double *)data->out[slot])[row * size + i] += factor * ((double *)data->in[0])[value * size + i];
}

static void add_terms(const Op *op, const Operands *data) {
    const ColumnSizes sizes = column_sizes(op);
    const double *values = data->in[op->type == &column_embedding_op ? (int)COLUMNS_X : COLUMNS_BACKWARD_X];
    for (int64_t value = 0; value < (int64_t)sizes.rows * sizes.columns; value++) {
        const int64_t column = value % sizes.columns;
        const double x = values[value];
        if (column >= sizes.numbers) {
            if (category_row(sizes, (float)x) >= 0)
                add_term(op, data, value, COLUMNS_WEIGHT, category_row(sizes, (float)x), 1);
            continue;
        }
        const double *knots = (const double *)data->in[COLUMNS_KNOTS] + column * (sizes.bins + 1);
        add_term(op, data, value, COLUMNS_WEIGHT, column, x / hypot(1, x / CLIP_REACH));
        for (int bin = 0; bin < sizes.bins; bin++)
            add_term(op, data, value, COLUMNS_STEPS, column * sizes.bins + bin,
                     ramp(knots + bin, x) - ramp(knots + bin, 0));
    }
}

// [rows, numbers, bins], from x[rows, numbers, 1].
static const char *ramps_to_onnx(const Op *op, Onnx *onnx, const char *x) {
    const int bins = column_sizes(op).bins;
    const char *knots = onnx_input(onnx, op->in[COLUMNS_KNOTS]),
               *starts = onnx_slice(onnx, knots, 1, 0, bins),
               *gaps = ONNX_NODE(onnx, "Sub", {onnx_slice(onnx, knots, 1, 1, bins + 1), starts}),
               *widths = ONNX_NODE(onnx, "Max", {gaps, onnx_number(onnx, NARROWEST_BIN)}),
               *passed = ONNX_NODE(onnx, "Div", {ONNX_NODE(onnx, "Sub", {x, starts}), widths});
    return ONNX_NODE(onnx, "Clip", {passed, onnx_number(onnx, 0), onnx_number(onnx, 1)});
}

// This and the next give [rows, their columns, size], from x[rows, columns].
static const char *numbers_to_onnx(const Op *op, Onnx *onnx, const char *all) {
    const int numbers = column_sizes(op).numbers;
    const char *x = ONNX_NODE(onnx, "Unsqueeze", {onnx_slice(onnx, all, 1, 0, numbers), ONNX_LIST(onnx, 2)}),
               *near = ONNX_NODE(onnx, "Clip", {x, onnx_number(onnx, -1e15F), onnx_number(onnx, 1e15F)}),
               *ratio = ONNX_NODE(onnx, "Div", {near, onnx_number(onnx, CLIP_REACH)}),
               *square =
                   ONNX_NODE(onnx, "Add", {ONNX_NODE(onnx, "Mul", {ratio, ratio}), onnx_number(onnx, 1)}),
               *clipped = ONNX_NODE(onnx, "Div", {near, ONNX_NODE(onnx, "Sqrt", {square})});
    const char *slopes = onnx_slice(onnx, onnx_input(onnx, op->in[COLUMNS_WEIGHT]), 0, 0, numbers),
               *ramps = ONNX_NODE(
                   onnx, "Sub", {ramps_to_onnx(op, onnx, x), ramps_to_onnx(op, onnx, onnx_number(onnx, 0))}),
               *bends = ONNX_NODE(onnx, "Einsum", {ramps, onnx_input(onnx, op->in[COLUMNS_STEPS])},
                                  {ONNX_TEXT("equation", "rcb,cbs->rcs")});
    return ONNX_NODE(onnx, "Add", {ONNX_NODE(onnx, "Mul", {clipped, slopes}), bends});
}

// The index -1 picks a last row, of zeros.
static const char *categories_to_onnx(const Op *op, Onnx *onnx, const char *all) {
    const ColumnSizes sizes = column_sizes(op);
    const char *own = onnx_slice(onnx, onnx_input(onnx, op->in[COLUMNS_WEIGHT]), 0, sizes.numbers,
                                 sizes.vectors),
               *table = ONNX_NODE(onnx, "Concat", {own, onnx_filled(onnx, (Shape)DIMS(1, sizes.size), 0)},
                                  {ONNX_INT("axis", 0)});
    return ONNX_NODE(
        onnx, "Gather",
        {table, onnx_cast(onnx, onnx_slice(onnx, all, 1, sizes.numbers, sizes.columns), DTYPE_I64)});
}

static OnnxValue to_onnx(const Op *op, Onnx *onnx) {
    const ColumnSizes sizes = column_sizes(op);
    const char *x = onnx_in_form(onnx, op->in[COLUMNS_X], onnx_rows(op->in[COLUMNS_X], NULL)),
               *numbers = sizes.numbers ? numbers_to_onnx(op, onnx, x) : NULL,
               *categories = sizes.columns > sizes.numbers ? categories_to_onnx(op, onnx, x) : NULL,
               *vectors = numbers && categories
                              ? ONNX_NODE(onnx, "Concat", {numbers, categories}, {ONNX_INT("axis", 1)})
                          : numbers ? numbers
                                    : categories;
    return onnx_rows(op->out[0], ONNX_NODE(onnx, "Flatten", {vectors}));
}

static const float few_knots[] = {-1.5F, 0.25F, 2, 0, 1, 1};
static const float more_knots[] = {-2,   -1, -0.5F, 0, 0.3F, 1,     2.5F, 4,     0.5F, 1,     2,     3,
                                   3.5F, 5,  5,     5, -3,   -2.5F, -2,   -1.5F, -1,   -0.5F, -0.5F, -0.5F};

#define TABLE(...) \
    { DIMS(__VA_ARGS__), DTYPE_F32, -3, 7 }
#define BENT(numbers, bins, size, knots)              \
    {DIMS(numbers, bins, size)}, {                    \
        DIMS(numbers, (bins) + 1), .records = (knots) \
    }

static const OpSample samples[] = {
    {.in = {TABLE(9, 2), {DIMS(2, 3)}, BENT(2, 2, 3, few_knots)}},
    {.in = {TABLE(300, 7), {DIMS(9, 8)}, BENT(3, 7, 8, more_knots)}},
    {.in = {TABLE(5, 11, 4), {DIMS(12, 21)}, BENT(3, 7, 21, more_knots)}},
    {.in = {TABLE(2100, 9), {DIMS(7, 16)}}},
};

const OpType column_embedding_op = {
    .name = "column_embedding",
    .infer = infer,
    .gradient = gradient,
    .reference = add_terms,
    .onnx = to_onnx,
    OP_SAMPLES(samples),
    .takes_raw = true,
    .is_stepwise = true,
};

const OpType column_embedding_backward_op = {
    .name = "column_embedding_backward",
    .reference = add_terms,
};
