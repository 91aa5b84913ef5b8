#include "core/families/architecture.h"

#include <math.h>
#include <string.h>

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/config/yaml.h"
#include "core/layers/scope.h"

const char *architecture_record(Pool *pool, const char *shipped, json_t *config) {
    const char *model_type = json_string_value(json_object_get(config, "model_type"));
    if (!model_type) {
        refuse(
            "its config.json has no model_type, so model: auto cannot tell its layers; list them in model");
        return NULL;
    }
    const Node *family = family_load(pool, shipped, model_type);
    const char *text = family ? yaml_write(family) : NULL;
    json_t *both = text ? json_pack("{s:s, s:O}", "family", text, "config", config) : NULL;
    char *printed = both ? json_print(both, JSON_COMPACT) : NULL;
    const char *record = printed ? pool_text(pool, printed) : NULL;
    if (text && !both)
        fail("out of memory");
    free(printed);
    json_decref(both);
    return record;
}

// The object of config.json that holds a dotted key, whose last part `*key` then is.
static json_t *section_of(json_t *config, const char **key) {
    for (const char *dot = NULL; (dot = strchr(*key, '.')); *key = dot + 1)
        config = json_object_getn(config, *key, (size_t)(dot - *key));
    return config;
}

// A null counts as absent, as it does in transformers.
static json_t *value_at(json_t *config, const char *key) {
    json_t *section = section_of(config, &key), *value = json_object_get(section, key);
    return json_is_null(value) ? NULL : value;
}

static const char *scalar_text(Pool *pool, const json_t *value) {
    return json_is_string(value)    ? pool_text(pool, json_string_value(value))
           : json_is_boolean(value) ? json_is_true(value) ? "true" : "false"
           : json_is_number(value)  ? pool_text(pool, format_exact(json_number_value(value)).text)
                                    : "several values";
}

static json_t *scalar_to_json(const Node *node) {
    double number = 0;
    if (node_is_word(node, "true") || node_is_word(node, "false"))
        return json_boolean(node_is_word(node, "true"));
    if (node->kind != NODE_SCALAR)
        return json_null();
    return !parse_number(node->text, &number) ? json_string(node->text)
           : strpbrk(node->text, ".eE")       ? json_real(number)
                                              : json_integer((json_int_t)fmax(-0x1p62, fmin(number, 0x1p62)));
}

static bool set_value(json_t *config, const char *key, const Node *value) {
    const char *last = key;
    json_t *section = section_of(config, &last);
    if (!json_is_object(section))
        return refuse("its config.json has no section for %.100s", key);
    return json_object_set_new(section, last, scalar_to_json(value)) == 0 || fail("out of memory");
}

static bool check_requirements(const Architecture *architecture) {
    const Node *requires = architecture->family.requires;
    for (int i = 0; i < requires->count; i++) {
        const Node *wanted = requires->items[i];
        const json_t *value = value_at(architecture->config, wanted->key);
        const char *text = value ? scalar_text(wanted->document->pool, value) : "";
        if (!text || (value && !node_is_word(wanted, text)))
            return text && refuse("its config.json has %s: %.100s, but model: auto can build only %s",
                                  wanted->key, text, node_describe(wanted).text);
    }
    return true;
}

bool architecture_number(const Architecture *architecture, const Node *node, int *number) {
    static const Option whole = {.min = 1};
    json_t *used = json_object();
    const Globals globals = {
        .vars = architecture->vars, .classes = (Node *)node, .used = used, .steps = &(int64_t){0}};
    Node *value = used ? scope_substitute(&(Scope){&globals}, (Node *)node) : NULL;
    json_decref(used);
    return used ? value && read_int(&whole, value, number) : fail("out of memory");
}

static Node *product_of(const Architecture *architecture, const Node *factors) {
    double product = 1;
    for (int i = 0, factor = 0; i < factors->count; i++, product *= factor)
        if (!architecture_number(architecture, factors->items[i], &factor))
            return NULL;
    return node_scalar(factors, pool_format(factors->document->pool, "%.0f", product));
}

static const char *key_in_config(const Architecture *architecture, const FamilySetting *setting,
                                 const char *name) {
    for (int i = 0; setting->keys && i < setting->keys->count; i++)
        if (value_at(architecture->config, setting->keys->items[i]->text))
            return setting->keys->items[i]->text;
    return name;
}

// A value that the run gives goes into config.json too, so that an export describes the same model.
static Node *setting_value(Architecture *architecture, const Node *node, const FamilySetting *setting,
                           const Node *given) {
    const char *key = key_in_config(architecture, setting, node->key);
    const json_t *stored = value_at(architecture->config, key);
    if (given)
        return set_value(architecture->config, key, given) ? node_alias(given) : NULL;
    if (stored)
        return node_scalar(node, scalar_text(node->document->pool, stored));
    if (setting->product)
        return product_of(architecture, setting->product);
    return setting->fallback ? node_alias(setting->fallback) : node_new(node, NODE_NULL);
}

static Node *choose(const FamilySetting *setting, const char *name, Node *value) {
    if (!value || !setting->choices)
        return value;
    const Node *chosen = value->kind == NODE_SCALAR ? node_get(setting->choices, value->text) : NULL;
    if (!chosen)
        refuse("model: auto cannot build a model whose %s is %s", name, node_describe(value).text);
    return chosen ? node_alias(chosen) : NULL;
}

static bool check_given_vars(const Architecture *architecture, const Node *given) {
    for (int i = 0; given && i < given->count; i++) {
        if (node_get(architecture->vars, given->items[i]->key))
            continue;
        Suggestion suggestion = {.given = given->items[i]->key};
        for (int known = 0; known < architecture->vars->count; known++)
            suggestion_offer(&suggestion, architecture->vars->items[known]->key);
        node_refuse(given->items[i], "this model has no such setting");
        return suggestion_append(&suggestion);
    }
    return true;
}

static bool fill_vars(Architecture *architecture, const Node *given) {
    const Family *family = &architecture->family;
    bool ok = (architecture->vars = node_new(family->vars, NODE_MAP)) != NULL;
    for (int i = 0; ok && i < family->vars->count; i++) {
        const Node *own = family->vars->items[i], *other = node_get(given, own->key);
        ok = node_set(architecture->vars, own->key, node_alias(other ? other : own));
    }
    for (int i = 0; ok && i < family->settings->count; i++) {
        const Node *node = family->settings->items[i];
        Node *value = setting_value(architecture, node, &family->setting_of[i], node_get(given, node->key));
        ok = node_set(architecture->vars, node->key, choose(&family->setting_of[i], node->key, value));
    }
    for (int i = 0; ok && i < family->exported->count; i++)
        ok = set_value(architecture->config, family->exported->items[i]->key, family->exported->items[i]);
    return ok && check_given_vars(architecture, given);
}

static bool choose_task(Architecture *architecture, const char *model_type, FamilyTaskKind kind) {
    architecture->task = &architecture->family.tasks[kind];
    if (architecture->task->model)
        return true;
    Suggestion others = {.given = ""};
    for (int task = 0; task < TASK_COUNT; task++)
        if (architecture->family.tasks[task].model)
            suggestion_offer(&others, family_task_names[task]);
    return refuse("this data asks for %s, but a %.100s model does %s", family_task_names[kind], model_type,
                  others.all);
}

bool architecture_open(Pool *pool, const char *record, FamilyTaskKind task, const Node *vars,
                       Architecture *architecture) {
    json_t *both = json_parse(record, strlen(record), 0);
    *architecture = (Architecture){.record = pool_text(pool, record),
                                   .config = json_incref(json_object_get(both, "config"))};
    const char *family = json_string_value(json_object_get(both, "family")),
               *model_type = json_string_value(json_object_get(architecture->config, "model_type"));
    const char *name =
        both && ((family && model_type) || refuse("the record of its architecture is malformed"))
            ? pool_format(pool, "the %.100s family", model_type)
            : NULL;
    Node *root = name ? yaml_read((Document){pool, name}, family, strlen(family)) : NULL;
    json_decref(both);
    return root && architecture->record && family_read(root, &architecture->family) &&
           choose_task(architecture, model_type, task) && fill_vars(architecture, vars) &&
           check_requirements(architecture);
}

void architecture_close(Architecture *architecture) {
    json_decref(architecture->config);
    *architecture = (Architecture){0};
}

int architecture_longest_text(const Architecture *architecture) {
    const char *setting = architecture->family.longest_text;
    const Node *value = setting ? node_get(architecture->vars, setting) : NULL;
    int tokens = 0;
    return value && architecture_number(architecture, value, &tokens) ? tokens : 0;
}

// transformers leaves the labels out where they are its two defaults.
bool architecture_labels(Pool *pool, const Architecture *architecture, Names *labels) {
    const char *class_name =
        json_string_value(json_array_get(json_object_get(architecture->config, "architectures"), 0));
    const json_t *named = json_object_get(architecture->config, "id2label");
    *labels = (Names){0};
    if (!architecture->task->head || (class_name && strcmp(class_name, architecture->task->class_name) != 0))
        return true;
    const int count = json_is_object(named) ? (int)json_object_size(named) : 2;
    const char **names = POOL_NEW(pool, const char *, count);
    for (int i = 0; names && i < count; i++) {
        const json_t *name = json_object_get(named, format_short("%d", i).text);
        if (!(names[i] = name ? scalar_text(pool, name) : pool_format(pool, "LABEL_%d", i)))
            return false;
    }
    *labels = (Names){names, count};
    return names != NULL;
}
