#include "core/heads/outputs.h"

#include <assert.h>
#include <string.h>

#define REGISTER(name) extern const LossType name;
#include "generated/LossType.h"
#undef REGISTER

static const LossType *const loss_types[] = {
#define REGISTER(name) &(name),
#include "generated/LossType.h"
};

static const char *loss_words[COUNT_OF(loss_types) + 1];

enum { MOST_LOSS_KEYS = 64 };
Option loss_options[MOST_LOSS_KEYS] = {
    {OPTION(LossSettings, type, read_choice), "cross_entropy", "how an output is compared with its target",
     .choices = loss_words},
};

// Help, the schema and errors all go by one table, so each loss's keys join it. Losses that have the same key
// alike share a row.
__attribute__((constructor)) static void join_loss_options(void) {
    Option *end = loss_options + 1;
    for (int type = 0; type < COUNT_OF(loss_types); type++) {
        loss_words[type] = loss_types[type]->word;
        for (const Option *own = loss_types[type]->options; own->name; own++) {
            const size_t offset = offsetof(LossSettings, options) + own->offset;
            assert(offset + sizeof(double) <= sizeof(LossSettings) &&
                   end + 1 < loss_options + MOST_LOSS_KEYS);
            Option *row = loss_options + 1;
            while (row < end && (row->offset != offset || strcmp(row->help, own->help) != 0))
                row++;
            if (row == end) {
                *end++ = *own;
                row->offset = offset;
            }
            row->only |= ONLY(type);
        }
    }
}

typedef struct {
    Node *target;
    LossSettings loss;
    double weight;
} Output;

const Option output_options[] = {
    {OPTION(Output, target, read_text_list), NULL,
     "the array, column or columns that it predicts; its own name by default",
     .forms = FORM_TEXT | FORM_LIST},
    {OPTION(Output, loss, read_section), NULL, "the config's loss by default", .fields = loss_options},
    {OPTION(Output, weight, read_real), "1", "its loss is multiplied by this", .max = 1e30},
    {0},
};

static bool same_target(const TargetRequest *a, const TargetRequest *b) {
    bool same = a->kind == b->kind && a->is_standardised == b->is_standardised &&
                a->may_be_missing == b->may_be_missing && a->names.count == b->names.count;
    for (int i = 0; same && i < a->names.count; i++)
        same = strcmp(a->names.names[i], b->names.names[i]) == 0;
    return same;
}

static bool add_head(Heads *heads, Head head, const LossSettings *loss, TargetRequest request) {
    TargetRequests *targets = &heads->targets;
    head.loss = loss_types[loss->type];
    head.options = pool_copy(head.node->document->pool, loss->options, sizeof loss->options);
    request.kind = head.loss->head->target;
    if (head.loss->request)
        head.loss->request(loss->options, &request);
    while (head.target < targets->count && !same_target(&targets->items[head.target], &request))
        head.target++;
    if (head.target == targets->count)
        targets->items[targets->count++] = request;
    targets->items[head.target].needs_shares |= request.needs_shares;
    heads->items[heads->count++] = head;
    return head.options != NULL;
}

// It becomes part of the names of metrics and of columns.
static bool check_name(const Node *entry) {
    enum { LONGEST = 32 };
    const size_t length =
        strspn(entry->key, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return (length > 0 && length <= LONGEST && !entry->key[length]) ||
           node_refuse(entry, "an output's name may have up to %d letters, digits and underscores", LONGEST);
}

static bool read_output(Heads *heads, Node *entry, const Node *loss, const LossSettings *usual) {
    Output output = {0};
    if (!check_name(entry) || !options_read(output_options, entry, &output))
        return false;
    const Node *own_loss = node_get(entry, "loss");
    const int count = output.target ? output.target->count : 1;
    const char **names = POOL_NEW(entry->document->pool, const char *, count);
    if (!count)
        return node_refuse(output.target, "is empty; name an array or a column");
    if (!names)
        return false;
    for (int i = 0; i < count; i++)
        names[i] = output.target ? output.target->items[i]->text : entry->key;
    return add_head(heads,
                    (Head){.name = entry->key,
                           .node = entry,
                           .loss_node = own_loss ? own_loss : loss,
                           .weight = output.weight},
                    own_loss ? &output.loss : usual,
                    (TargetRequest){.names = {names, count}, .is_implied = !output.target, .node = entry});
}

bool heads_read(Heads *heads, Node *outputs, const Node *loss, const LossSettings *usual) {
    *heads = (Heads){0};
    if (!outputs)
        return add_head(heads, (Head){.node = loss, .loss_node = loss, .weight = 1}, usual,
                        (TargetRequest){.node = loss});
    if (outputs->kind != NODE_MAP || outputs->count == 0)
        return node_refuse(outputs, "expected a map such as {value: {loss: mse}}, but found %s",
                           outputs->kind == NODE_MAP ? "an empty one" : node_describe(outputs).text);
    if (outputs->count > MOST_OUTPUTS)
        return node_refuse(outputs, "a model can have up to %d", MOST_OUTPUTS);
    double total_weight = 0;
    for (int i = 0; i < outputs->count; i++) {
        if (!read_output(heads, outputs->items[i], loss, usual))
            return false;
        total_weight += heads->items[i].weight;
    }
    return total_weight > 0 || node_refuse(outputs, "every weight is 0, so nothing would be learned");
}

static bool suits(TargetKind kind, const Field *target) {
    return (kind == TARGET_NUMBERS) == (target->codec.kind == CODEC_NORMALISER) &&
           (kind == TARGET_CLASS || target->dtype == DTYPE_F32) &&
           (kind == TARGET_BOXES) == field_has_boxes(target);
}

// A trained model's targets are fixed, and so is their order. A field may have a number after its name.
static bool check_same_target(const Head *head, const TargetRequest *request) {
    const char *trained = head->field->name, *name = request_name(request);
    return strcmp(trained, SOLE_TARGET) == 0 ||
           (starts_with(trained, name) && (!trained[strlen(name)] || trained[strlen(name)] == ' ')) ||
           node_refuse(head->node,
                       "the model was trained with the target '%.100s' in this place, not '%.100s'", trained,
                       name);
}

bool heads_bind(Heads *heads, const Schema *schema, Pool *pool) {
    if (heads->targets.count != schema->targets)
        return node_refuse(heads->items->node, "this model was trained on %d target%s, not %d",
                           schema->targets, schema->targets == 1 ? "" : "s", heads->targets.count);
    for (Head *head = heads->items; head < heads->items + heads->count; head++) {
        head->field = schema_target(schema, head->target);
        if (!check_same_target(head, &heads->targets.items[head->target]))
            return false;
        head->attributes.output = (int)(head - heads->items);
        head->divisor_varies =
            heads->targets.items[head->target].may_be_missing || field_has_places(head->field);
        if (!suits(head_type(head)->target, head->field))
            return node_refuse(head->loss_node, "this model predicts %s, which that loss cannot score",
                               head->field->codec.kind == CODEC_NORMALISER ? "numbers"
                               : field_has_boxes(head->field)              ? "boxes"
                                                                           : "classes");
        if (!head->loss->bind(head, head->options, pool))
            return false;
        // With several heads, the sum that is reported must be the one that is trained.
        head->attributes.curve.stays_standardised = heads->count > 1;
    }
    return true;
}
