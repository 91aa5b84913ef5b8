// Walks a config's lists of layers: repeats, blocks, names, and the limits on all of them.
#include "core/layers/builder.h"

#include <stdlib.h>
#include <string.h>

#include "core/layers/item.h"
#include "core/layers/results.h"

// Blocks that make no layer at all can still be repeated without end, so items are counted too.
enum { MOST_ITEMS = 10 * MODEL_MAX_LAYERS, DEEPEST = 200, LONGEST_LAYER_NAME = 1000 };

typedef struct {
    Model *model;
    const Node *blocks;
    json_t *names;  // the line of each layer's name so far
    json_t *counts; // unnamed layers so far, by prefix and word
    int layers, items;
    Tensor no_input; // what the first item gets in a model with several inputs
    bool blamed;     // the error already says where
} Builder;

// What an item inherits from those around it.
typedef struct Place {
    Builder *builder;
    const Scope *scope;
    const char *prefix; // "layer1.0."
    double lr_scale;
    Init init;
    int depth;
    struct {
        const char *user;       // under `share`, the full name of the item
        const char *owner;      // and that of the one whose weights it uses
        bool spares_statistics; // layers that keep any have their own weights too
    } sharing;
} Place;

static Tensor *build_list(const Place *place, Node *list, Tensor *x);

static bool check_has_input(const Builder *builder, const Tensor *x) {
    if (x != &builder->no_input)
        return true;
    Suggestion inputs = {.given = ""};
    for (int i = 0; i < builder->model->input_count; i++)
        suggestion_offer(&inputs, builder->model->results[i].name);
    return refuse("the data has several inputs, so say with from which this takes: %s", inputs.all);
}

static Tensor *build_branch(const Place *place, Node *layers, Tensor *x) {
    Tensor *y = layers ? build_list(place, layers, x) : x;
    place->builder->blamed = !y;
    return y && check_has_input(place->builder, y) ? y : NULL;
}

Tensor *layer_branch(Layer *layer, Node *layers, Tensor *x) {
    return build_branch(layer->place, layers, x);
}

Tensor *layer_sharing_branch(Layer *layer, Node *layers, Tensor *x, const char *name, const char *owner) {
    Place place = *layer->place;
    place.prefix = pool_format(layer->model->graph.pool, "%s.", name);
    place.sharing.user = name;
    place.sharing.owner = owner;
    place.sharing.spares_statistics = true;
    return place.prefix ? build_branch(&place, layers, x) : NULL;
}

Tensor **layer_branches(Layer *layer, Node *branches, Tensor *x, int *count) {
    Builder *builder = layer->place->builder;
    Bound list = scope_resolve(layer->place->scope, branches);
    builder->blamed = !list.node;
    if (!list.node)
        return NULL;
    if (list.node->kind != NODE_LIST || list.node->count == 0) {
        refuse("expected a list of branches, such as [[], [conv: 8, relu]], but found %s",
               list.node->kind == NODE_LIST ? "none" : node_describe(list.node).text);
        return NULL;
    }
    Place place = *layer->place;
    place.scope = list.scope;
    *count = list.node->count;
    Tensor **results = POOL_NEW(builder->model->graph.pool, Tensor *, *count);
    for (int i = 0; results && i < *count; i++) {
        results[i] = build_branch(&place, list.node->items[i], x);
        if (!results[i])
            return NULL;
    }
    return results;
}

// The full name for repetition `turn`, whose number counts up from the one that the name ends in.
static const char *given_name(const Place *place, const Item *item, int turn) {
    Pool *pool = place->builder->model->graph.pool;
    size_t length = strlen(item->name), stem = length;
    while (stem > 0 && length - stem < 9 && strchr("0123456789", item->name[stem - 1]))
        stem--;
    if (strlen(place->prefix) + length > LONGEST_LAYER_NAME)
        node_refuse(item->node, "the name is longer than the limit of %d characters", LONGEST_LAYER_NAME);
    else if (!*place->prefix && name_is_under(item->name, "state"))
        node_refuse(item->node, "checkpoints keep the name 'state' for the optimizer; choose another");
    else if (item->repeat > 1 && stem == length)
        node_refuse(item->node, "with repeat, a name must end in a number to count from, as in '%s0'",
                    item->name);
    else if (strcmp(item->name, ".") == 0 && !*place->prefix)
        node_refuse(item->node, "the name '.' is that of the item around it, but none has a name");
    else if (strcmp(item->name, ".") == 0)
        return pool_format(pool, "%.*s", (int)strlen(place->prefix) - 1, place->prefix);
    else if (turn == 0)
        return pool_format(pool, "%s%s", place->prefix, item->name);
    else
        return pool_format(pool, "%s%.*s%ld", place->prefix, (int)stem, item->name,
                           strtol(item->name + stem, NULL, 10) + turn);
    return NULL;
}

static const char *counted_name(const Place *place, const char *word) {
    Builder *builder = place->builder;
    const char *stem = pool_format(builder->model->graph.pool, "%s%s", place->prefix, word);
    json_int_t count = stem ? json_integer_value(json_object_get(builder->counts, stem)) + 1 : 0;
    if (!stem || json_object_set_new_nocheck(builder->counts, stem, json_integer(count)) != 0) {
        fail("out of memory");
        return NULL;
    }
    return pool_format(builder->model->graph.pool, "%s%d", stem, (int)count);
}

static bool claim_name(Builder *builder, const char *name, int line) {
    const json_t *earlier = json_object_get(builder->names, name);
    if (earlier)
        return refuse("the name '%s' is taken by the layer on line %d; name the items around them apart",
                      name, (int)json_integer_value(earlier));
    return json_object_set_new_nocheck(builder->names, name, json_integer(line)) == 0 ||
           fail("out of memory");
}

static bool add_result(Model *model, Result result) {
    return POOL_APPEND(model->graph.pool, model->results, model->result_count, result);
}

// What an item works on: one tensor or, for a layer that joins them, several.
typedef struct {
    Tensor **tensors;
    int count;
} Inputs;

static bool check_inputs(const Builder *builder, const LayerType *type, Inputs inputs) {
    for (int i = 0; i < inputs.count; i++) {
        if (!type->has_layers && !check_has_input(builder, inputs.tensors[i]))
            return false;
        if (inputs.tensors[i]->dtype == DTYPE_I32 && !type->takes_tokens)
            return refuse("needs numbers, but gets tokens; start a model for text with embedding");
    }
    return true;
}

// Of what was added since `before`, less the layers inside it, which are listed themselves.
static LayerSummary summarise(const Model *before, const Model *model) {
    LayerSummary summary = {.parameters = model->parameter_values - before->parameter_values,
                            .values_before = before->values[STORAGE_PARAMETERS]};
    for (int i = before->graph.op_count; i < model->graph.op_count; i++)
        summary.flops += op_flops(&model->graph.ops[i]);
    for (int i = before->layer_count; i < model->layer_count; i++) {
        summary.parameters -= model->layers[i].parameters;
        summary.flops -= model->layers[i].flops;
    }
    return summary;
}

static Tensor *build_layer(const Place *inner, const Item *item, const char *name, Inputs inputs) {
    Builder *builder = inner->builder;
    Model *model = builder->model;
    const Model before = *model;
    const bool shares =
        inner->sharing.owner && !(inner->sharing.spares_statistics && item->type->has_statistics);
    Layer layer = {.type = item->type,
                   .model = model,
                   .name = name,
                   .init = inner->init,
                   .own_init = item->has_init,
                   .lr_scale = inner->lr_scale,
                   .joined = inputs.tensors,
                   .joined_count = inputs.count > 1 ? inputs.count : 0,
                   .place = inner};
    if (shares)
        layer.owner =
            pool_format(model->graph.pool, "%s%s", inner->sharing.owner, name + strlen(inner->sharing.user));
    bool ok =
        (++builder->layers <= MODEL_MAX_LAYERS || refuse("the model is past the limit of 10,000 layers")) &&
        (layer.owner || !shares) && check_inputs(builder, item->type, inputs);
    Tensor *y = ok ? item->type->build(&layer, item->options, inputs.tensors[0]) : NULL;
    if (y && (!item->type->has_layers || layer.joined_count)) {
        LayerSummary summary = summarise(&before, model);
        summary.name = name;
        summary.word = item->word;
        summary.output = y->shape;
        if ((model->parameter_count > before.parameter_count &&
             !claim_name(builder, name, item->node->line)) ||
            !POOL_APPEND(model->graph.pool, model->layers, model->layer_count, summary))
            y = NULL;
    }
    if (!y && !builder->blamed) {
        error_prepend("%s: ", name);
        node_blame(item->node);
    }
    return y && add_result(model, (Result){name, y, item->node, .is_layer = true}) ? y : NULL;
}

static Tensor *build_block(Place *inner, const Item *item, Tensor *x) {
    const Globals *globals = item->scope->globals;
    for (const Scope *scope = item->scope; scope; scope = scope->caller)
        if (scope->block == item->block) {
            node_refuse(item->node, "the block '%.100s' uses itself", item->word);
            return NULL;
        }
    Scope scope = {globals, item->block, item->given, node_get(item->block, "defaults"), item->scope};
    Place place = *inner;
    place.scope = &scope;
    return build_list(&place, node_get(item->block, "layers"), x);
}

// A block that shares needs a name, so that the layers in it are counted as its owner's were.
static const char *name_of_turn(const Place *place, const Item *item, int turn) {
    if (item->name)
        return given_name(place, item, turn);
    if (item->type)
        return counted_name(place, item->word);
    const char *word =
        item->share ? pool_format(place->builder->model->graph.pool, "shared_%s", item->word) : "";
    return word && *word ? counted_name(place, word) : word;
}

static Tensor *build_turn(const Place *place, const Item *item, int turn, Inputs inputs) {
    Model *model = place->builder->model;
    Place inner = *place;
    inner.scope = item->scope;
    inner.lr_scale *= item->lr_scale;
    inner.init = item->has_init ? item->init : place->init;
    const char *name = name_of_turn(place, item, turn);
    if (name && (item->name || item->share))
        inner.prefix = pool_format(model->graph.pool, "%s.", name);
    if (!name || !inner.prefix)
        return NULL;
    if (item->share) {
        inner.sharing.user = name;
        inner.sharing.owner = item->share;
        inner.sharing.spares_statistics = false;
    }
    if (item->type)
        return build_layer(&inner, item, name, inputs);
    Tensor *y = build_block(&inner, item, inputs.tensors[0]);
    const bool is_named = y && *name && y != &place->builder->no_input;
    return !is_named || add_result(model, (Result){name, y, item->node, .is_layer = true}) ? y : NULL;
}

static bool count_item(Builder *builder, const Node *node) {
    return ++builder->items <= MOST_ITEMS ||
           node_refuse(node, "the model is past the limit of 10,000 layers");
}

static bool find_inputs(Model *model, const Item *item, Inputs *inputs) {
    const Node *from = item->from;
    if (from->count != 1 && !(from->count > 1 && item->type && item->type->joins))
        return node_refuse(from, "%s takes one input; add, concat, multiply and detection_head take several",
                           item->word);
    *inputs = (Inputs){POOL_NEW(model->graph.pool, Tensor *, from->count), from->count};
    for (int i = 0; inputs->tensors && i < from->count; i++) {
        inputs->tensors[i] = model_find_result(model, from->items[i]->text);
        if (!inputs->tensors[i]) {
            node_blame(from);
            return false;
        }
    }
    return inputs->tensors != NULL;
}

// `before` is the model as the item found it. Inside what shares, the options have acted on the owner.
static bool check_options_acted(const Place *place, const Item *item, const Model *before,
                                const Model *model) {
    if ((item->has_init || item->has_lr_scale) && !place->sharing.owner &&
        model->parameter_count == before->parameter_count)
        return node_refuse(item->node, "has no weights %sfor %s to act on", item->share ? "of its own " : "",
                           item->has_init ? "init" : "lr_scale");
    return !item->share || model->shared_count > before->shared_count ||
           node_refuse(item->node, "has no weights to share");
}

// With `repeat`, `from` feeds the first turn and `as` names the result of the last.
static Tensor *build_item(const Place *place, Bound written, Tensor *x) {
    Builder *builder = place->builder;
    Model *model = builder->model;
    const Model before = *model;
    Item item;
    Inputs inputs = {&x, 1};
    if (!item_read(&item, written, builder->blocks) || (item.from && !find_inputs(model, &item, &inputs)))
        return NULL;
    if (item.repeat == 0 && item.from) {
        node_refuse(item.from, "repeat: 0 leaves the item out, so nothing would take this");
        return NULL;
    }
    for (int turn = 0; x && turn < item.repeat; turn++, inputs = (Inputs){&x, 1})
        x = turn == 0 || count_item(builder, item.node) ? build_turn(place, &item, turn, inputs) : NULL;
    if (!x || (item.repeat > 0 && !check_options_acted(place, &item, &before, model)))
        return NULL;
    if (item.as && !check_has_input(builder, x)) {
        node_blame(item.node);
        return NULL;
    }
    return !item.as || add_result(model, (Result){item.as, x, item.node}) ? x : NULL;
}

// A list in a list is spliced in, and so a single layer may stand for a list of one.
static Tensor *build_list(const Place *place, Node *list, Tensor *x) {
    Bound bound = count_item(place->builder, list) ? scope_resolve(place->scope, list) : (Bound){0};
    if (!bound.node)
        return NULL;
    if (place->depth == DEEPEST) {
        node_refuse(list, "blocks and lists of layers are nested past the limit of %d", DEEPEST / 2);
        return NULL;
    }
    Place inner = *place;
    inner.scope = bound.scope;
    inner.depth++;
    if (bound.node->kind != NODE_LIST)
        return build_item(&inner, bound, x);
    for (int i = 0; x && i < bound.node->count; i++)
        x = build_list(&inner, bound.node->items[i], x);
    return x;
}

static bool check_vars(const Node *vars) {
    if (vars && vars->kind != NODE_MAP)
        return node_refuse(vars, "expected a map such as {width: 64}, but found %s",
                           node_describe(vars).text);
    return !node_get(vars, "classes") ||
           node_refuse(node_get(vars, "classes"), "$classes comes from the data");
}

// A config may define more than it uses, but an override that nothing reads is a slip.
static bool check_overridden_vars(const Node *vars, const json_t *used) {
    for (int i = 0; vars && i < vars->count; i++) {
        const Node *var = vars->items[i];
        if (!var->document->is_argument || json_object_get(used, var->key))
            continue;
        Suggestion suggestion = {.given = var->key};
        for (int j = 0; j < vars->count; j++)
            if (json_object_get(used, vars->items[j]->key))
                suggestion_offer(&suggestion, vars->items[j]->key);
        node_refuse(var, "the model never uses $%.100s", var->key);
        return suggestion_append(&suggestion);
    }
    return true;
}

bool model_build(Model *model, const ModelConfig *config, const WantedOutput *outputs, int output_count) {
    if (config->model->kind != NODE_LIST)
        return node_refuse(config->model, "expected a list of layers, but found %s",
                           node_describe(config->model).text);
    Builder builder = {
        .model = model, .blocks = config->blocks, .names = json_object(), .counts = json_object()};
    Globals globals = {.vars = config->vars,
                       .classes =
                           node_scalar(config->model, pool_format(model->graph.pool, "%d", model->classes)),
                       .used = json_object(),
                       .steps = &(int64_t){0}};
    const Place top = {.builder = &builder, .scope = &(Scope){&globals}, .prefix = "", .lr_scale = 1};
    Tensor *last = NULL;
    bool ok = (builder.names && builder.counts && globals.used && globals.classes) || fail("out of memory");
    if (ok && check_vars(config->vars))
        last = build_list(&top, config->model,
                          model->input_count == 1 ? model->results->tensor : &builder.no_input);
    ok = last && (last != &builder.no_input || node_refuse(config->model, "has no layers")) &&
         check_overridden_vars(config->vars, globals.used) &&
         results_connect(model, outputs, output_count, last, config->model);
    json_decref(builder.names);
    json_decref(builder.counts);
    json_decref(globals.used);
    return ok;
}
