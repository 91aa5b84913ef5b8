// A field is one named tensor of a sample, and a schema lists a sample's fields: its inputs, its targets and
// perhaps its weight. A Source has a schema for what it reads. A model has one with the fitted codecs.
#pragma once

#include "core/data/columns.h"
#include "core/ops/box.h"
#include "core/ops/op.h"

enum { MOST_INPUTS = 8, MOST_TARGETS = MOST_OUTPUTS, MOST_FIELDS = MOST_INPUTS + MOST_TARGETS + 1 };

//     an input       U8, which stands for 0..1, or F32: [1, features], [1, time, features] or [1, H, W, C]
//                    I32 tokens: [1, time]
//     a target       I32 classes: [1], or one for each place of the first input; a negative class is none
//                    F32 [1, values]: numbers, or with categories a fraction for each class or label
//                    F32 [1, rows, BOX_VALUES]: boxes, as in core/ops/box.h
//     the weight     F32 [1]
typedef struct {
    const char *name;
    Shape shape; // of a batch of one
    DType dtype;
    bool planar;        // an image's values lie in C, H, W order
    bool is_whole;      // the training data held it as integers other than bytes
    int longest;        // where tokens are padded with -1, the most in any sample; the model may take more
    const char *origin; // in a Source: the file, for messages
    const char *last_weight; // of a target, in a checkpoint with several: the tensor that predicts it
    Codec codec;             // in a Source: what its own class numbers mean; a missing label's name is empty
} Field;

typedef struct {
    Field fields[MOST_FIELDS]; // in this order:
    int inputs, targets;
    bool has_weight;
    Columns table; // a model's, if it was trained on one
} Schema;

static inline int64_t field_bytes(const Field *field) {
    return shape_count(field->shape) * dtype_bytes(field->dtype);
}

static inline int field_width(const Field *field) {
    return field->shape.dims[field->shape.rank - 1];
}

// With one channel, both orders are the same.
static inline bool field_is_planar(const Field *image) {
    return image->planar && field_width(image) > 1;
}

// Where one channel of one place, such as a pixel, lies among a sample's values.
static inline int64_t field_index(const Field *input, int64_t place, int64_t channel) {
    const int64_t width = field_width(input);
    return input->planar ? channel * (shape_count(input->shape) / width) + place : place * width + channel;
}

// Bytes count as 0..1.
static inline float field_value(const Field *input, const void *values, int64_t index) {
    return input->dtype == DTYPE_U8 ? (float)((const uint8_t *)values)[index] / 255
                                    : ((const float *)values)[index];
}

// A target's classes or labels. Numbers have none.
static inline Names field_classes(const Field *target) {
    return target->codec.kind == CODEC_NORMALISER ? (Names){0} : target->codec.names;
}

// Whether a target has a class for each pixel or step.
static inline bool field_has_places(const Field *target) {
    return target->dtype == DTYPE_I32 && target->shape.rank > 1;
}

static inline bool field_has_boxes(const Field *target) {
    return target->dtype == DTYPE_F32 && target->shape.rank == 3;
}

// Whether a target gives classes by their numbers, rather than a value for each class.
static inline bool field_numbers_classes(const Field *target) {
    return target->dtype == DTYPE_I32 || field_has_boxes(target);
}

// Each source has as many rows as its fullest photo needs, so a model's own number means nothing.
static inline Field boxes_field(int rows, const char *origin) {
    return (Field){.shape = DIMS(1, rows, BOX_VALUES),
                   .dtype = DTYPE_F32,
                   .origin = origin,
                   .codec.kind = CODEC_CATEGORIES};
}

static inline int schema_count(const Schema *schema) {
    return schema->inputs + schema->targets + schema->has_weight;
}

static inline const Field *schema_target(const Schema *schema, int index) {
    return &schema->fields[schema->inputs + index];
}

// Its place among the fields.
static inline int schema_weight(const Schema *schema) {
    return schema->inputs + schema->targets;
}

static inline bool schema_predicts_next(const Schema *schema) {
    return schema->targets && schema_target(schema, 0)->codec.kind == CODEC_TOKENIZER;
}

// The place of the input that is tokens, of which there is at most one; or -1.
int schema_tokens(const Schema *schema);

// The files of that input's pretrained tokenizer, as AutoTokenizer loads them; NULL where it has none.
const TokenizerFiles *schema_tokenizer_files(const Schema *schema);

// The place of the first input that is an image, or -1.
int schema_image(const Schema *schema);

// The `longest` of the input that is tokens, which is 0 unless it is padded.
int schema_longest(const Schema *schema);

// Gives the first input, which is an image, the height and width of `like`; and its mask too.
void schema_resize_image(Schema *schema, Shape like);

// Of one sample's first `fields` fields.
int64_t schema_bytes(const Schema *schema, int fields);

// One input and one target, under the names that they have where the data gives none.
Schema schema_of_pair(Field input, Field target);

#define SOLE_INPUT "input"
#define SOLE_TARGET "labels"
#define TABLE_COLUMNS "columns"
#define TABLE_TEXT "text"

// Of one sample, as users see it: an image has its channels first.
json_t *shape_to_json(Shape batch);

// The JSON text that a checkpoint's metadata holds; see docs/reference/checkpoints.md. It does not say
// whether classes are for each pixel.
char *schema_write(Pool *pool, const Schema *schema);
bool schema_read(Pool *pool, const char *text, Schema *schema);

// What a run takes over from the weights that it starts with.
typedef struct {
    bool has_weights;
    bool resumes;  // they are the run's own
    Schema schema; // zeroed where they came without; it may lack its targets
    Names labels;  // of a pretrained head; classes that are the same take their order
} Inheritance;

// The field of `earlier` that stands for `schema->fields[index]`, or NULL.
const Field *earlier_field(const Schema *earlier, const Schema *schema, int index);

// For the ranks that do not open the weights.
char *inheritance_write(Pool *pool, const Inheritance *inheritance);
bool inheritance_read(Pool *pool, const char *text, Inheritance *inheritance);
