#include "datasets/arrays/units.h"

#include <math.h>

#include "core/base/notice.h"

// Of its first values.
static bool measure(const StoredArray *array, const NpyShape *shape, double *root_mean_square,
                    double *largest) {
    enum { MOST_VALUES = 1 << 14 };
    float values[MOST_VALUES];
    StoredArray flat = *array;
    const int64_t count = min64(MOST_VALUES, shape->dims[0] * array->values);
    flat.values = 1;
    flat.stride = array_record_bytes(&flat);
    if (!array_read_floats(&flat, (Range){0, count}, values))
        return false;
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i])) {
            sum += (double)values[i] * values[i];
            *largest = fmax(*largest, values[i]);
        }
    *root_mean_square = sqrt(sum / (double)count);
    return true;
}

static double usual_size(const Normalisation *scale) {
    double sum = 0;
    for (int c = 0; c < scale->count; c++) // a deviation of exactly 1 stands for none
        sum += (double)scale->mean[c] * scale->mean[c] +
               (scale->std[c] == 1 ? 0 : (double)scale->std[c] * scale->std[c]);
    return scale->count ? sqrt(sum / scale->count) : 0;
}

// Floats may hold either 0..1 or 0..255, so between them and bytes the size of the values decides.
bool array_divisor(const Field *trained, const StoredArray *array, const NpyShape *shape, float *divisor) {
    const bool had_bytes = trained->dtype == DTYPE_U8, has_bytes = npy_holds_bytes(array, shape);
    *divisor = had_bytes ? 255 : 1;
    if (had_bytes == has_bytes || trained->is_whole || (had_bytes && array->type.kind != NUMBER_FLOAT))
        return true;
    double size = 0, largest = 0;
    if (!measure(array, shape, &size, &largest))
        return false;
    const double usual = usual_size(&trained->codec.scale);
    if (had_bytes && largest > 2)
        return true;
    *divisor = usual > 0 ? (size > sqrt(255) * usual ? 255 : 1) : has_bytes ? 255 : 1;
    if (has_bytes && usual == 0)
        note("%s holds bytes, which stand for 0 to 1, but the training data held floats; if those went up to "
             "255, save this as floats too",
             array->file.path);
    return true;
}

void note_other_units(const char *origin, const Normalisation *given, const Normalisation *own) {
    const double far = 30;
    if (usual_size(given) > 0 && usual_size(own) > far * usual_size(given))
        note("%s has values that are %.0f times as large as its normalisation expects; only bytes are "
             "divided by 255, so save it as uint8, or set data.normalize",
             origin, usual_size(own) / usual_size(given));
}
