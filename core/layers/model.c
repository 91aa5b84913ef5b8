// Walks a config's lists of layers: repeats, blocks, names, and the limits on all of them.
#include "core/layers/model.h"

#include <stdlib.h>
#include <string.h>

#include "core/layers/item.h"
#include "core/ops/reshape.h"
#include "core/ops/softmax.h"

// Blocks that make no layer at all can still be repeated without end, so items are counted too.
enum { MOST_ITEMS = 10 * MODEL_MAX_LAYERS, DEEPEST = 200, LONGEST_LAYER_NAME = 1000 };

typedef struct {
    Model *model;
    const Node *blocks;
    json_t *names;  // the line of each layer's name so far
    json_t *counts; // unnamed layers so far, by prefix and word
    int layers, items;
    bool blamed; // the error already says where
} Builder;

// What an item inherits from those around it.
typedef struct Place {
    Builder *builder;
    const Scope *scope;
    const char *prefix; // "layer1.0."
    double lr_scale;
    Init init;
    int depth;
} Place;

static Tensor *build_list(const Place *place, Node *list, Tensor *x);

Tensor *layer_branch(Layer *layer, Node *layers, Tensor *x) {
    Tensor *y = layers ? build_list(layer->place, layers, x) : x;
    layer->place->builder->blamed = !y;
    return y;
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
        results[i] = build_list(&place, list.node->items[i], x);
        builder->blamed = !results[i];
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

static Tensor *build_layer(const Place *inner, const Item *item, const char *name, Tensor *x) {
    Builder *builder = inner->builder;
    Model *model = builder->model;
    int first_op = model->graph.op_count, first_parameter = model->parameter_count;
    int64_t values_before = model->values[STORAGE_PARAMETERS], counted_before = model->parameter_values;
    Layer layer = {item->type, model, name, inner->init, item->has_init, inner->lr_scale, inner};
    bool ok = ++builder->layers <= MODEL_MAX_LAYERS || refuse("the model is past the limit of 10,000 layers");
    ok = ok && (x->dtype != DTYPE_I32 || item->type->takes_tokens ||
                refuse("needs numbers, but gets tokens; start a model for text with embedding"));
    Tensor *y = ok ? item->type->build(&layer, item->options, x) : NULL;
    if (y && !item->type->has_layers) {
        LayerSummary summary = {.name = name,
                                .word = item->word,
                                .output = y->shape,
                                .parameters = model->parameter_values - counted_before,
                                .first_op = first_op,
                                .values_before = values_before};
        for (const Op *op = model->graph.ops + first_op; op && op < model->graph.ops + model->graph.op_count;
             op++)
            summary.flops += op_flops(op);
        if ((model->parameter_count > first_parameter && !claim_name(builder, name, item->node->line)) ||
            !POOL_APPEND(model->graph.pool, model->layers, model->layer_count, summary))
            y = NULL;
    }
    if (!y && !builder->blamed) {
        error_prepend("%s: ", name);
        node_blame(item->node);
    }
    return y;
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

static Tensor *build_turn(const Place *place, const Item *item, int turn, Tensor *x) {
    Place inner = {place->builder,
                   item->scope,
                   place->prefix,
                   place->lr_scale * item->lr_scale,
                   item->has_init ? item->init : place->init,
                   place->depth};
    const char *name = item->name   ? given_name(place, item, turn)
                       : item->type ? counted_name(place, item->word)
                                    : "";
    if (name && item->name)
        inner.prefix = pool_format(place->builder->model->graph.pool, "%s.", name);
    if (!name || !inner.prefix)
        return NULL;
    return item->type ? build_layer(&inner, item, name, x) : build_block(&inner, item, x);
}

static bool count_item(Builder *builder, const Node *node) {
    return ++builder->items <= MOST_ITEMS ||
           node_refuse(node, "the model is past the limit of 10,000 layers");
}

static Tensor *build_item(const Place *place, Bound written, Tensor *x) {
    Item item;
    const Model *model = place->builder->model;
    int first_parameter = model->parameter_count;
    if (!item_read(&item, written, place->builder->blocks))
        return NULL;
    for (int turn = 0; x && turn < item.repeat; turn++)
        x = turn == 0 || count_item(place->builder, item.node) ? build_turn(place, &item, turn, x) : NULL;
    if (x && (item.has_init || item.has_lr_scale) && model->parameter_count == first_parameter) {
        node_refuse(item.node, "has no weights for %s to act on", item.has_init ? "init" : "lr_scale");
        return NULL;
    }
    return x;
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

// A last softmax is dropped. One that only views follow becomes a view itself.
static void fold_softmax(Model *model) {
    for (int i = 0; i < model->graph.op_count; i++) {
        Op *op = &model->graph.ops[i];
        if (op->type != &softmax_op || op->out[0] != tensor_owner(model->output))
            continue;
        if (i == model->graph.op_count - 1 && op->out[0]->shape.rank > 2) {
            model->output = op->in[0];
            model->graph.op_count--;
        } else if (tensor_rows(op->out[0]) == 1) {
            op->type = &reshape_op;
            op->attributes = &op->out[0]->shape;
        }
    }
}

static bool check_places(const Model *model, const ModelSource *source, const Node *end, Shape input) {
    Shape wanted = input.rank == 4 ? (Shape)DIMS(1, input.dims[1], input.dims[2], source->classes)
                                   : (Shape)DIMS(1, input.dims[1], source->classes);
    return shape_equal(model->output->shape, wanted) ||
           node_refuse(
               end, "the model ends in %s values for each sample, but the data needs %s; %s",
               format_sample(model->output->shape).text, format_sample(wanted).text,
               input.rank == 4
                   ? "bring it back to the image's size, and end it with conv: {filters: $classes, kernel: 1}"
                   : "keep every step, and end it with dense: $classes");
}

static bool finish_output(Model *model, const ModelSource *source, Shape input) {
    if (source->folds_softmax)
        fold_softmax(model);
    const Node *end = source->model->count ? source->model->items[source->model->count - 1] : source->model;
    Shape shape = model->output->shape;
    if (model->output->dtype == DTYPE_I32)
        return node_refuse(end, "the data is tokens, so the model must start with an embedding");
    if (source->keeps_places)
        return check_places(model, source, end, input);
    if (shape.rank != 2)
        return node_refuse(end,
                           "the model ends in %s values for each sample; end it with %s or global_avg_pool, "
                           "then dense: $classes",
                           format_sample(shape).text, shape.rank == 3 ? "last" : "flatten");
    return shape.dims[1] == source->classes ||
           node_refuse(end, "the model ends in %d values, but the data needs %d; end it with dense: $classes",
                       shape.dims[1], source->classes);
}

bool model_build(Model *model, const ModelSource *source, Tensor *input) {
    if (source->model->kind != NODE_LIST)
        return node_refuse(source->model, "expected a list of layers, but found %s",
                           node_describe(source->model).text);
    Builder builder = {model, source->blocks, json_object(), json_object()};
    Globals globals = {source->vars,
                       node_scalar(source->model, pool_format(model->graph.pool, "%d", source->classes)),
                       json_object(), &(int64_t){0}};
    bool ok = (builder.names && builder.counts && globals.used && globals.classes) || fail("out of memory");
    if (ok && check_vars(source->vars))
        model->output = build_list(&(Place){&builder, &(Scope){&globals}, "", 1}, source->model, input);
    ok = model->output && check_overridden_vars(source->vars, globals.used) &&
         finish_output(model, source, input->shape) && graph_add_output(&model->graph, model->output);
    json_decref(builder.names);
    json_decref(builder.counts);
    json_decref(globals.used);
    return ok;
}
