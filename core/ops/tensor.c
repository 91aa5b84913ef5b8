#include "core/ops/tensor.h"

#include <stdio.h>
#include <string.h>

#include "core/base/error.h"

bool shape_equal(Shape a, Shape b) {
    return a.rank == b.rank && a.is_1d == b.is_1d &&
           memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims) == 0;
}

bool shape_check_size(Shape shape) {
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.dims[axis];
    return count < 0x1p31 ||
           refuse("a tensor of %s is past the limit of 2^31 elements", format_shape(shape).text);
}

Shape shape_in_pytorch(Shape shape) {
    const int *dims = shape.dims;
    if (shape.is_1d)
        return (Shape)DIMS(dims[0], dims[3], dims[2]);
    return shape.rank == 4 ? (Shape)DIMS(dims[0], dims[3], dims[1], dims[2]) : shape;
}

Shape shape_of_sample(Shape batch) {
    const int *dims = batch.dims;
    return batch.rank == 4 ? (Shape)DIMS(dims[3], dims[1], dims[2])
                           : (Shape){batch.rank - 1, {dims[1], dims[2]}};
}

ShortText format_shape(Shape shape) {
    ShortText out = {""};
    for (int axis = 0; axis < shape.rank; axis++) {
        size_t used = strlen(out.text);
        snprintf(out.text + used, sizeof out.text - used, "%s%d", used ? "x" : "", shape.dims[axis]);
    }
    return out;
}

NumberType float_type_of(const Tensor *tensor) {
    bool is_float = tensor->dtype == DTYPE_F32 || dtype_is_half(tensor->dtype);
    return (NumberType){tensor->dtype == DTYPE_BF16 ? NUMBER_BFLOAT : NUMBER_FLOAT,
                        is_float ? dtype_bytes(tensor->dtype) : 0};
}
