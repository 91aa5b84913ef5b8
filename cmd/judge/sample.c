#include "cmd/judge/sample.h"

#include <math.h>
#include <string.h>

#include "core/base/text_buffer.h"
#include "core/heads/head.h"
#include "core/loader/reader.h"
#include "datasets/tables/features.h"
#include "datasets/text/text_codec.h"

bool sample_read(Pool *pool, const Split *split, const Schema *model, int64_t record, Sample *sample) {
    const Schema *stored = &split->source->schema;
    *sample = (Sample){.stored = stored, .model = model};
    for (int i = 0; i < stored->inputs + stored->targets; i++)
        if (!(sample->fields[i] = POOL_NEW(pool, char, field_bytes(&stored->fields[i]))))
            return false;
    return reader_read(&(Reader){.split = split}, record, sample->fields, 0) &&
           source_name(split->source, record, pool, &sample->name);
}

void sample_copy_input(const Sample *sample, int input, float *to) {
    const Field *field = &sample->stored->fields[input];
    const int64_t count = shape_count(field->shape), width = field_width(field);
    if (field->dtype == DTYPE_I32) {
        memset(to, -1, (size_t)field_bytes(&sample->model->fields[input]));
        memcpy(to, sample->fields[input], (size_t)field_bytes(field));
        return;
    }
    for (int64_t i = 0; i < count; i++)
        to[i] = field_value(field, sample->fields[input], field_index(field, i / width, i % width));
}

json_t *sample_boxes(const Sample *sample, const float *rows, int count, double least_score) {
    const Names *classes = &schema_target(sample->model, 0)->codec.names;
    const double width = sample->name.width, height = sample->name.height;
    json_t *list = json_array();
    for (const float *row = rows; row < rows + (int64_t)count * BOX_VALUES; row += BOX_VALUES) {
        if (row[BOX_CLASS] < 0 || row[BOX_SCORE] < least_score)
            continue;
        json_t *box = json_pack("{s:s, s:[f, f, f, f]}", "label", classes->names[(int)row[BOX_CLASS]], "box",
                                (float)(row[BOX_LEFT] * width), (float)(row[BOX_TOP] * height),
                                (float)(row[BOX_RIGHT] * width), (float)(row[BOX_BOTTOM] * height));
        if (least_score >= 0)
            box = json_with_key(box, "score", json_real(row[BOX_SCORE]));
        else if (!box_is_object(row))
            box = json_with_key(box, "crowd", json_true());
        list = json_with_item(list, box);
    }
    return list;
}

json_t *sample_truth(const Sample *sample, int target, TargetKind kind) {
    const Field *field = schema_target(sample->stored, target);
    const Names *classes = &schema_target(sample->model, target)->codec.names;
    const int32_t *label = sample->fields[sample->stored->inputs + target];
    const float *values = sample->fields[sample->stored->inputs + target];
    if (sample->name.mask)
        return json_from_path(sample->name.mask);
    if (kind == TARGET_BOXES)
        return sample_boxes(sample, values, field->shape.dims[1], -1);
    if (field->dtype == DTYPE_I32)
        return *label < 0 ? json_null() : json_string(classes->names[*label]);
    if (kind == TARGET_CLASS)
        return json_string(classes->names[index_of_largest(values, field_width(field))]);
    if (kind == TARGET_NUMBERS)
        return json_from_floats(values, field_width(field));
    json_t *labels = json_array();
    for (int k = 0; k < field_width(field); k++)
        if (!(values[k] <= 0.5F))
            labels =
                json_with_item(labels, json_sprintf("%s%s", classes->names[k], isnan(values[k]) ? "?" : ""));
    return labels;
}

static bool write_text(const Sample *sample, int input, FILE *out) {
    const int32_t *tokens = sample->fields[input];
    TextCodec codec = {0};
    bool ok = text_codec_open(&codec, &sample->model->fields[input].codec);
    codec.at_line_start = true;
    for (int i = 0; ok && i < field_width(&sample->stored->fields[input]) && tokens[i] >= 0; i++)
        ok = text_write_token(&codec, tokens[i], out);
    if (ok)
        text_write_end(&codec, out);
    text_codec_close(&codec);
    return ok;
}

// Of a window, the last row.
static bool write_cells(Pool *pool, const Sample *sample, FILE *out) {
    enum { MOST_CELLS = 12 };
    const Field *field = sample->stored->fields;
    const float *inputs = (const float *)sample->fields[0] + shape_count(field->shape) - field_width(field);
    Encoder encoder;
    if (!encoder_make(pool, &sample->model->table, NULL, "", &encoder))
        return false;
    for (int i = 0; i < min64(encoder.count, MOST_CELLS); i++) {
        fprintf(out, "%s%s: ", i ? ", " : "", encoder.features[i].column->name);
        feature_print(&encoder.features[i], inputs, out);
    }
    fputs(encoder.count > MOST_CELLS ? ", ..." : "", out);
    return true;
}

const char *sample_describe(Pool *pool, const Sample *sample) {
    const int text = schema_tokens(sample->model);
    TextBuffer buffer;
    if (text < 0 && !sample->model->table.count)
        return "";
    if (!text_buffer_open(&buffer, pool))
        return NULL;
    const bool ok =
        text >= 0 ? write_text(sample, text, buffer.stream) : write_cells(pool, sample, buffer.stream);
    const char *written = text_buffer_close(&buffer);
    return ok ? written : NULL;
}
