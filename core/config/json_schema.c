#include "core/config/json_schema.h"

#include <math.h>
#include <string.h>

// A number that a YAML parser may hand over as text, as those of YAML 1.1 do with 3e-4.
static const char number_pattern[] = "^[-+]?([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][-+]?[0-9]+)?$";
static const char span_pattern[] = "^[0-9.][0-9.e+-]* *(ms|s|m|min|h|steps?|epochs?|%)$";
static const char size_pattern[] = "^(auto|[0-9.]+ *([bB]|[kKmMgGtT](i?[bB])?))$";

static unsigned forms_of(const Option *option) {
    static const struct {
        OptionReader *read;
        unsigned forms;
    } common[] = {
        {read_int, FORM_INT},         {read_int64, FORM_INT},
        {read_int_or_word, FORM_INT}, {read_int_pair, FORM_INT | FORM_PAIR},
        {read_real, FORM_REAL},       {read_real_pair, FORM_REAL | FORM_PAIR},
        {read_bool, FORM_BOOL},       {read_text, FORM_TEXT},
        {read_path, FORM_TEXT},       {read_size, FORM_SIZE},
        {read_span, FORM_SPAN},       {read_step_span, FORM_SPAN},
    };
    for (int i = 0; i < COUNT_OF(common); i++)
        if (option->read == common[i].read)
            return common[i].forms;
    return option->forms;
}

json_t *schema_reference(const char *definition) {
    return json_pack("{ss+}", "$ref", "#/definitions/", definition);
}

json_t *schema_where(const char *key, const char *word, json_t *then) {
    return json_pack("{s{sss{s{ss}}s[s]}so}", "if", "type", "object", "properties", key, "const", word,
                     "required", key, "then", then);
}

static json_t *any_of(json_t *schemas) {
    return json_pack("{so}", "anyOf", schemas);
}

static json_t *text_like(const char *pattern) {
    return json_pack("{ssss}", "type", "string", "pattern", pattern);
}

static json_t *list_of(json_t *item) {
    return json_pack("{ssso}", "type", "array", "items", item);
}

static json_t *number(const Option *option, bool whole) {
    json_t *schema =
        json_pack("{s[ss]ss}", "type", whole ? "integer" : "number", "string", "pattern", number_pattern);
    if (isfinite(option->min))
        schema =
            json_with_key(schema, option->above_min ? "exclusiveMinimum" : "minimum", json_real(option->min));
    if (option->max != 0)
        schema =
            json_with_key(schema, option->below_max ? "exclusiveMaximum" : "maximum", json_real(option->max));
    return schema;
}

static json_t *words(const char *const *choices) {
    int count = 0;
    while (choices[count])
        count++;
    return json_pack("{so}", "enum", json_from_names(choices, count));
}

static json_t *or_variable(json_t *schemas, SchemaStyle style) {
    return style.variables ? json_with_item(schemas, schema_reference("variable")) : schemas;
}

static json_t *scalar_forms(const Option *option, unsigned forms, SchemaStyle style) {
    json_t *all = json_array();
    if (forms & (FORM_INT | FORM_REAL))
        all = json_with_item(all, number(option, forms & FORM_INT));
    if (forms & FORM_BOOL)
        all = json_with_item(all, json_pack("{s[bbssss]}", "enum", 1, 0, "yes", "no", "on", "off"));
    if (forms & FORM_TEXT) // a column may be called 5, or true
        all = json_with_item(all, json_pack("{s[sss]}", "type", "string", "number", "boolean"));
    if (forms & (FORM_SPAN | FORM_SIZE))
        all = json_with_item(all, text_like(forms & FORM_SPAN ? span_pattern : size_pattern));
    for (const char *const *choice = option->choices; choice && *choice; choice++)
        forms |= strcmp(*choice, "off") == 0 ? FORM_OFF : 0; // which YAML 1.1 reads as false
    if (forms & FORM_OFF)
        all = json_with_item(all, json_pack("{s[sssb]}", "enum", "none", "off", "no", 0));
    if (option->choices)
        all = json_with_item(all, words(option->choices));
    if (option->read == read_int_or_word)
        all = json_with_item(all, json_pack("{ss}", "const", option->fallback));
    return or_variable(all, style);
}

static json_t *key_names(const Option *options, int variant) {
    json_t *names = json_array();
    for (const Option *option = options; option->name; option++)
        if (!option->only || option->only & ONLY(variant))
            names = json_with_item(names, json_string(option->name));
    return json_pack("{so}", "enum", names);
}

static json_t *map_of(const Option *options, const Option *more, SchemaStyle style) {
    json_t *keys = schema_with_keys(schema_with_keys(json_object(), options, style), more, style);
    json_t *map = json_pack("{sssosb}", "type", "object", "properties", keys, "additionalProperties", 0);
    json_t *required = json_array(), *variants = json_array();
    bool has_variants = false;
    for (const Option *option = options; option && option->name; option++) {
        if (option->required && !style.partial)
            required = json_with_item(required, json_string(option->name));
        has_variants |= option->only != 0;
    }
    for (int i = 0; has_variants && options->choices[i]; i++)
        variants =
            json_with_item(variants, schema_where(options->name, options->choices[i],
                                                  json_pack("{so}", "propertyNames", key_names(options, i))));
    if (has_variants)
        map = json_with_key(map, "allOf", variants);
    else
        json_decref(variants);
    return json_with_key(map, "required", required);
}

// As in [shift: 4, flip]: each key is an item, alone or with its value.
static json_t *listed_key(const Option *fields, SchemaStyle style) {
    return any_of(json_pack("[oo]", key_names(fields, 0), map_of(fields, NULL, style)));
}

static json_t *all_forms(const Option *option, SchemaStyle style) {
    unsigned forms = forms_of(option);
    json_t *all = scalar_forms(option, forms, style);
    if (forms & FORM_PAIR) {
        json_t *pair = list_of(any_of(scalar_forms(option, forms & (FORM_INT | FORM_REAL), style)));
        pair = json_with_key(json_with_key(pair, "minItems", json_integer(2)), "maxItems", json_integer(2));
        all = json_with_item(all, pair);
    }
    if (forms & FORM_LIST)
        all = json_with_item(all, list_of(option->fields ? listed_key(option->fields, style)
                                                         : any_of(scalar_forms(option, forms, style))));
    if (forms & FORM_MAP)
        all = json_with_item(all, json_pack("{ss}", "type", "object"));
    if (forms & (FORM_LAYERS | FORM_BRANCHES))
        all = json_with_item(all, forms & FORM_BRANCHES ? list_of(schema_reference("layers"))
                                                        : schema_reference("layers"));
    if (option->fields)
        all = json_with_item(all, forms & FORM_LIST ? listed_key(option->fields, style)
                                                    : schema_of_section(option->fields, NULL, style));
    return option->required ? all : json_with_item(all, json_pack("{ss}", "type", "null")); // its default
}

static json_t *described(const Option *option, SchemaStyle style) {
    bool varies = option[1].name && strcmp(option[1].name, option->name) == 0;
    bool has_default = option->fallback && !varies && strcmp(option->fallback, "{}") != 0;
    return json_with_key(any_of(all_forms(option, style)), "description",
                         has_default ? json_sprintf("%s (%s)", option->help, option->fallback)
                                     : json_string(option->help));
}

json_t *schema_with_keys(json_t *properties, const Option *options, SchemaStyle style) {
    for (const Option *option = options; option && option->name; option++)
        if (!json_object_get(properties, option->name))
            properties = json_with_key(properties, option->name, described(option, style));
    return properties;
}

json_t *schema_of_section(const Option *options, const Option *more, SchemaStyle style) {
    json_t *all = json_pack("[o]", map_of(options, more, style));

    all =
        json_with_item(all, options ? any_of(all_forms(options, style)) : json_pack("{ss}", "type", "null"));

    return any_of(or_variable(all, style));
}
