// The JSON Schema of a whole config, put together from the same tables that read one.
#include "core/config/json_schema.h"

#include "cmd/command.h"
#include "core/layers/layer.h"
#include "core/layers/model_config.h"
#include "core/train/settings.h"
#include "datasets/dataset/data_settings.h"

static const SchemaStyle settings_style = {.partial = true}, layer_style = {.variables = true};

static json_t *with_help(json_t *schema, const char *help) {
    return json_with_key(schema, "description", json_string(help));
}

static json_t *keys_of_data(const DataType *type) {
    const Option *tables[] = {data_options + 1, type->options, type->has_rows ? series_options : NULL,
                              type->variant ? type->variant->options : NULL};
    json_t *keys = json_pack("{sb}", data_options->name, 1);
    for (int i = 0; i < COUNT_OF(tables); i++)
        keys = schema_with_keys(keys, tables[i], settings_style);
    return json_pack("{sosb}", "properties", keys, "additionalProperties", 0);
}

static json_t *data_schema(void) {
    json_t *words = json_array(), *by_type = json_array();
    for (const DataType *const *type = data_types; *type; type++) {
        words = json_with_item(words, with_help(json_pack("{ss}", "const", (*type)->word), (*type)->help));
        by_type =
            json_with_item(by_type, schema_where(data_options->name, (*type)->word, keys_of_data(*type)));
    }
    json_t *word = with_help(json_pack("{so}", "anyOf", words), data_options->help);
    json_t *schema = json_pack("{s[O{sss{sO}s[s]so}]}", "anyOf", word, "type", "object", "properties",
                               data_options->name, word, "required", data_options->name, "allOf", by_type);
    json_decref(word);
    return schema;
}

// A word that no layer has may be a block's, here or in an include, so it passes with any options.
static json_t *item_schema(void) {
    json_t *words = json_array(), *layers = json_object();
    for (const LayerType *const *type = layer_types; *type; type++) {
        json_t *options = schema_of_section((*type)->options, item_options, layer_style);
        words = json_with_item(words, json_string((*type)->word));
        layers = json_with_key(layers, (*type)->word, with_help(options, (*type)->help));
    }
    return json_pack("{s[{ssso}{sssisisos{s[sss]}}]}", "anyOf", "type", "string", "examples", words, "type",
                     "object", "minProperties", 1, "maxProperties", 1, "properties", layers,
                     "additionalProperties", "type", "object", "string", "null");
}

static json_t *definitions(void) {
    return json_pack("{s{ssss}s{s[{ssso}o]}}", "variable", "type", "string", "pattern", "^\\$", "layers",
                     "anyOf", "type", "array", "items", item_schema(), schema_reference("variable"));
}

// The table leaves `data`, `blocks` and `outputs` to other modules, whose schemas narrow its own.
static json_t *config_schema(void) {
    json_t *block = schema_of_section(block_options, NULL, layer_style);
    json_t *narrower = json_pack("{s{sos{so}s{so}}}", "properties", "data", data_schema(), "blocks",
                                 "additionalProperties", block, "outputs", "additionalProperties",
                                 schema_of_section(output_options, NULL, settings_style));
    return json_pack("{sssssssos{s{}}sbs[o]so}", "$schema", "http://json-schema.org/draft-07/schema#",
                     "title", "A config for trainer " TRAINER_VERSION, "type", "object", "properties",
                     schema_with_keys(json_object(), settings_options, settings_style), "patternProperties",
                     "^\\w+\\.\\w+$", "additionalProperties", 0, "allOf", narrower, "definitions",
                     definitions());
}

static bool print_schema(Invocation *invocation) {
    if (!arguments_lack_overrides(invocation))
        return false;
    json_t *schema = config_schema();
    if (invocation->json)
        schema = json_pack("{ssso}", "event", "schema", "schema", schema);
    const char *text = json_to_text(invocation->pool, schema);
    if (text)
        puts(text);
    return text != NULL;
}

const Command schema_command = {
    .name = "schema",
    .operands = "",
    .summary = "print a JSON Schema of configs, for editors",
    .details = "Prints a JSON Schema with every key, its values and its default. An editor that has it\n"
               "completes a config and marks mistakes as you type; 'trainer check' has the last word.",
    .run = print_schema,
};
