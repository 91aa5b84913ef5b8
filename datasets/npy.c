// Inputs and labels as two NumPy arrays.
#include "datasets/npy_file.h"
#include "datasets/npy_queries.h"
#include "datasets/records.h"

typedef struct {
    const char *labels;
    enum { LAYOUT_AUTO, LAYOUT_NCHW, LAYOUT_NHWC } layout;
} NpySettings;

static const Option options[] = {
    {OPTION(NpySettings, labels, read_path), NULL, "the .npy file with a label or target for each sample",
     .required = true},
    {OPTION(NpySettings, layout, read_choice), NULL,
     "the order of an image's axes, where the shape leaves doubt", CHOICES("auto", "nchw", "nhwc")},
    {0},
};

static bool describe_samples(const char *path, const NpyShape *array, const NpySettings *npy,
                             SampleFormat *format) {
    enum { MOST_COLOURS = 4 };
    int first = (int)array->dims[1], second = (int)array->dims[2], third = (int)array->dims[3];
    if (array->rank <= 2) {
        format->shape = (Shape)DIMS(1, array->rank == 2 ? first : 1);
        return npy->layout == LAYOUT_AUTO ||
               refuse("%s holds vectors, not images, so data.layout does not apply", path);
    }
    if (array->rank == 3) {
        format->shape =
            npy->layout == LAYOUT_AUTO ? (Shape)DIMS(1, first, second) : (Shape)DIMS(1, first, second, 1);
        return true;
    }
    if (npy->layout == LAYOUT_AUTO && (first <= MOST_COLOURS) == (third <= MOST_COLOURS))
        return refuse(
            "%s has samples of %dx%dx%d, which could have their channels first or last; set data.layout to "
            "nchw or nhwc",
            path, first, second, third);
    format->planar = npy->layout == LAYOUT_AUTO ? first <= MOST_COLOURS : npy->layout == LAYOUT_NCHW;
    format->shape =
        format->planar ? (Shape)DIMS(1, second, third, first) : (Shape)DIMS(1, first, second, third);
    return true;
}

static bool check_labels(const Part *part, const NpyShape *labels, bool regression) {
    const char *path = part->labels.file.path;
    int64_t columns = labels->rank == 2 ? labels->dims[1] : 1;
    if (labels->dims[0] != part->count)
        return refuse("%s has %s labels, but %s has %s samples", path, format_count(labels->dims[0]).text,
                      part->inputs.file.path, format_count(part->count).text);
    if (labels->rank > 2)
        return refuse("%s has %d axes; expected one label, or one row of targets, for each sample", path,
                      labels->rank);
    if (regression)
        return !part->labels.is_text ||
               refuse("%s holds text, but this loss predicts numbers; set loss: cross_entropy", path);
    return columns == 1 ||
           refuse("%s has %s values for each sample, but a class is one; save one-hot labels as "
                  "labels.argmax(1), or set loss: mse to predict numbers",
                  path, format_count(columns).text);
}

static Source *open_arrays(Pool *pool, const DataType *type, const SourceRequest *request) {
    (void)type;
    const NpySettings *npy = request->place.options;
    const char *path = request->place.path;
    Records *records = records_new(pool);
    if (!records)
        return NULL;
    Part *part = &records->parts[records->part_count++];
    NpyShape inputs, labels;
    records->source.name = path;
    bool ok = npy_open(path, &part->inputs, &inputs) &&
              (!part->inputs.is_text || refuse("%s holds text, but inputs must be numbers", path)) &&
              describe_samples(path, &inputs, npy, &records->source.format) &&
              npy_open(npy->labels, &part->labels, &labels);
    part->count = inputs.dims[0];
    if (inputs.is_boolean) // 0 and 1, not shades of a byte
        part->inputs.type.kind = NUMBER_SIGNED;
    return records_finish(records, ok && check_labels(part, &labels, request->regression),
                          request->regression, NULL);
}

const DataType npy_data = {"npy",
                           "NumPy arrays: [N, features], [N, time, features] or images",
                           options,
                           sizeof(NpySettings),
                           open_arrays,
                           .place_options = options,
                           .asker = &array_asker,
                           .has_rows = true};
