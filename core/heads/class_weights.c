#include "core/heads/class_weights.h"

#include <string.h>

static const Option weight_option = {.max = 1e30};

bool read_class_weights(const Option *option, Node *node, void *value) {
    (void)option;
    if (node_is_off(node))
        return true;
    if (node->kind != NODE_MAP && !node_is_word(node, "balanced"))
        return node_refuse(node, "expected balanced, none, or a map such as {cat: 2, dog: 1}, but found %s",
                           node_describe(node).text);
    for (int i = 0; i < node->count; i++)
        if (!read_real(&weight_option, node->items[i], &(double){0}))
            return false;
    *(const Node **)value = node;
    return true;
}

bool imbalance_needs_shares(const Imbalance *imbalance) {
    return imbalance->class_weights && imbalance->class_weights->kind != NODE_MAP;
}

static bool set_given_weight(Names classes, Node *given, float *weights) {
    Suggestion suggestion = {.given = given->key};
    double weight = 0;
    for (int k = 0; k < classes.count; k++)
        if (strcmp(classes.names[k], given->key) == 0) {
            bool ok = read_real(&weight_option, given, &weight);
            weights[k] = (float)weight;
            return ok;
        }
    for (int k = 0; k < classes.count; k++)
        suggestion_offer(&suggestion, classes.names[k]);
    node_refuse(given, "the data has no such class");
    return suggestion_append(&suggestion);
}

// A class that a map leaves out, or that the training split has in no sample or in all, has a weight of 1.
bool imbalance_bind(Head *head, const Imbalance *imbalance, double (*balanced)(double share, int classes),
                    Pool *pool) {
    const Codec *codec = &head->field->codec;
    const Node *given = imbalance->class_weights;
    head->attributes.focal = (float)imbalance->focal;
    if (!given)
        return true;
    if (imbalance_needs_shares(imbalance) && !codec->means)
        return node_refuse(given, "this model was trained without, so the classes' shares are not known");
    float *weights = POOL_NEW(pool, float, codec->names.count);
    for (int k = 0; weights && k < codec->names.count; k++) {
        const double share = imbalance_needs_shares(imbalance) ? codec->means[k] : 0;
        weights[k] = share > 0 && share < 1 ? (float)balanced(share, codec->names.count) : 1;
    }
    for (int i = 0; weights && i < given->count; i++)
        if (!set_given_weight(codec->names, given->items[i], weights))
            return false;
    head->class_weights = weights;
    for (int k = 0; weights && k < codec->names.count; k++)
        if (weights[k] > 0)
            return true;
    return weights && node_refuse(given, "every weight is 0, so nothing would be learned");
}
