#include "core/data/codec.h"

#include <math.h>
#include <string.h>

#include "core/base/json.h"

const char *const token_kinds[] = {"word", "char", "pretrained", NULL};

ShortText format_tokenizer(Tokenizer tokenizer) {
    return format_short(tokenizer.lowercase || tokenizer.punctuation ? "{type: %s%s%s}" : "%s%s%s",
                        token_kinds[tokenizer.kind], tokenizer.lowercase ? ", lowercase: true" : "",
                        tokenizer.punctuation ? ", punctuation: true" : "");
}

bool refuse_malformed_record(void) {
    return refuse("its record of the preprocessing is malformed");
}

bool normalisation_allocate(Pool *pool, int count, Normalisation *normalisation) {
    float *values = POOL_NEW(pool, float, 2 * (int64_t)count);
    *normalisation = (Normalisation){count, values, values ? values + count : NULL};
    for (int i = 0; values && i < count; i++)
        normalisation->std[i] = 1;
    return values != NULL;
}

json_t *names_to_json(const Names *names) {
    return json_from_names(names->names, names->count);
}

bool names_from_json(Pool *pool, const json_t *from, Names *to) {
    to->names = json_to_names(pool, from, &to->count);
    return to->names != NULL;
}

static json_t *floats_to_json(const float *values, int count) {
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        array = json_with_item(array, json_real(values[i]));
    return array;
}

// They must be finite, and at least `least`.
static float *floats_from_json(Pool *pool, const json_t *array, int count, float least) {
    float *values = POOL_NEW(pool, float, count);
    for (int i = 0; values && i < count; i++) {
        values[i] = (float)json_number_value(json_array_get(array, (size_t)i));
        if (!isfinite(values[i]) || values[i] < least) {
            refuse_malformed_record();
            return NULL;
        }
    }
    return values;
}

static json_t *normalisation_to_json(const Normalisation *scale) {
    return json_pack("{s:o, s:o}", "mean", floats_to_json(scale->mean, scale->count), "std",
                     floats_to_json(scale->std, scale->count));
}

static bool normalisation_from_json(Pool *pool, const json_t *from, Normalisation *to) {
    const json_t *mean = json_object_get(from, "mean");
    to->count = (int)json_array_size(mean);
    to->mean = floats_from_json(pool, mean, to->count, -INFINITY);
    to->std = to->mean ? floats_from_json(pool, json_object_get(from, "std"), to->count, 0x1p-149F) : NULL;
    return to->std != NULL;
}

json_t *codec_save_input(const Codec *codec, bool predicts_next, json_t *object) {
    const Tokenizer *tokens = &codec->tokens;
    json_t *text = codec->kind == CODEC_TOKENIZER
                       ? json_pack("{s:s, s:b, s:b, s:b, s:o}", "tokens", token_kinds[tokens->kind],
                                   "lowercase", tokens->lowercase, "punctuation", tokens->punctuation,
                                   "predicts_next", predicts_next, "vocabulary", names_to_json(&codec->names))
                       : json_null();
    if (codec->files.definition)
        text = json_with_key(text, "pretrained",
                             json_pack("{s:s, s:s, s:i}", "tokenizer", codec->files.definition,
                                       "tokenizer_config", codec->files.config, "unknown", codec->unknown));
    if (codec->all_formats)
        object = json_with_key(object, "all_formats", json_true());
    return json_with_key(json_with_key(object, "inputs", normalisation_to_json(&codec->scale)), "text", text);
}

static bool load_pretrained(Pool *pool, const json_t *from, Codec *codec) {
    const char *definition = json_string_value(json_object_get(from, "tokenizer")),
               *config = json_string_value(json_object_get(from, "tokenizer_config"));
    const json_int_t unknown = json_integer_at(from, "unknown");
    if (!definition || !config || unknown < -1 || unknown >= codec->names.count)
        return refuse_malformed_record();
    codec->unknown = (int32_t)unknown;
    codec->files = (TokenizerFiles){pool_text(pool, definition), pool_text(pool, config)};
    return codec->files.definition && codec->files.config;
}

static TokenKind token_kind_of(const char *name) {
    for (TokenKind kind = 0; name && token_kinds[kind]; kind++)
        if (strcmp(name, token_kinds[kind]) == 0)
            return kind;
    return TOKENS_WORD;
}

bool codec_load_input(Pool *pool, const json_t *object, Codec *codec, bool *predicts_next) {
    const json_t *text = json_object_get(object, "text");
    *codec = (Codec){.tokens = {.kind = token_kind_of(json_string_value(json_object_get(text, "tokens"))),
                                .lowercase = json_flag_at(text, "lowercase"),
                                .punctuation = json_flag_at(text, "punctuation")}};
    codec->all_formats = json_flag_at(object, "all_formats");
    *predicts_next = json_flag_at(text, "predicts_next");
    if (!names_from_json(pool, json_object_get(text, "vocabulary"), &codec->names) ||
        (codec->tokens.kind == TOKENS_PRETRAINED &&
         !load_pretrained(pool, json_object_get(text, "pretrained"), codec)))
        return false;
    codec->kind = codec->names.count ? CODEC_TOKENIZER : CODEC_NORMALISER;
    return normalisation_from_json(pool, json_object_get(object, "inputs"), &codec->scale);
}

// A language model's classes are its input's vocabulary, which is not saved twice.
json_t *codec_save_target(const Codec *codec, json_t *object) {
    object = json_with_key(object, "classes",
                           names_to_json(codec->kind == CODEC_CATEGORIES ? &codec->names : &(Names){0}));
    object = json_with_key(object, "targets", normalisation_to_json(&codec->scale));
    if (codec->mask.bits)
        object = json_with_key(object, "mask",
                               json_pack("{s:i, s:o}", "bits", codec->mask.bits, "palette",
                                         names_to_json(&codec->mask.palette)));
    if (codec->kind == CODEC_NORMALISER && codec->means && codec->means != codec->scale.mean)
        return json_with_key(object, "target_means", floats_to_json(codec->means, codec->scale.count));
    return codec->kind == CODEC_CATEGORIES && codec->means
               ? json_with_key(object, "class_shares", floats_to_json(codec->means, codec->names.count))
               : object;
}

static bool mask_form_from_json(Pool *pool, const json_t *from, MaskForm *to) {
    to->bits = (int)clamp64(json_integer_at(from, "bits"), 0, 16);
    return !from || names_from_json(pool, json_object_get(from, "palette"), &to->palette);
}

bool codec_load_target(Pool *pool, const json_t *object, Codec *codec) {
    const json_t *shares = json_object_get(object, "class_shares"),
                 *means = json_object_get(object, "target_means");
    *codec = (Codec){0};
    if (!names_from_json(pool, json_object_get(object, "classes"), &codec->names) ||
        !mask_form_from_json(pool, json_object_get(object, "mask"), &codec->mask) ||
        !normalisation_from_json(pool, json_object_get(object, "targets"), &codec->scale))
        return false;
    codec->kind = codec->names.count ? CODEC_CATEGORIES : CODEC_NORMALISER;
    if (codec->kind == CODEC_NORMALISER)
        codec->means =
            means ? floats_from_json(pool, means, codec->scale.count, -INFINITY) : codec->scale.mean;
    else if (shares)
        codec->means = floats_from_json(pool, shares, codec->names.count, 0);
    return codec->means || (codec->kind == CODEC_CATEGORIES && !shares);
}
