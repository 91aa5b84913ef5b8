// The readers of single values that option tables name.
#include "core/config/option.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "core/base/path.h"
#include "core/base/text.h"
#include "core/config/span.h"

// Gives the node one spelling of its value, so that equal configs compare equal.
static bool respell(Node *node, const char *text, bool quoted) {
    node->kind = NODE_SCALAR;
    node->count = 0;
    node->typed = NULL;
    node->quoted = quoted;
    node->text = pool_text(node->document->pool, text);
    return node->text != NULL;
}

static bool refuse_number(const Option *option, const Node *node, const char *kind, double max) {
    node_refuse(node, "expected %s", kind);
    if (isfinite(option->min))
        error_append(" %s %s", option->above_min ? "above" : "from", format_exact(option->min).text);
    if (isfinite(max))
        error_append(" %s %s", option->below_max ? "and below" : "to", format_exact(max).text);
    else if (isfinite(option->min) && !option->above_min)
        error_append(" up");
    if (option->read == read_int_or_word)
        error_append(", or %s", option->fallback);
    error_append(", but found %s", node_describe(node).text);
    if (node->kind == NODE_SCALAR && strchr(node->text, ','))
        error_append("; write numbers with a decimal point and no commas");
    return false;
}

// `largest` is what the C type holds; a finite one asks for a whole number.
static bool read_number(const Option *option, Node *node, double largest, double *value) {
    const char *kind = isfinite(largest) ? "a whole number" : "a number";
    double max = option->max != 0 ? option->max : INFINITY;
    if (node->kind != NODE_SCALAR || !parse_number(node->text, value) ||
        (isfinite(largest) && *value != floor(*value)) || *value < option->min || *value > max ||
        (option->above_min && *value == option->min) || (option->below_max && *value == max))
        return refuse_number(option, node, kind, max);
    if (*value > largest)
        return refuse_number(option, node, kind, largest);
    return respell(node, format_exact(*value).text, false);
}

bool read_int(const Option *option, Node *node, void *value) {
    double number = 0;
    if (!read_number(option, node, INT_MAX, &number))
        return false;
    *(int *)value = (int)number;
    return true;
}

bool read_int64(const Option *option, Node *node, void *value) {
    double number = 0;
    if (!read_number(option, node, 0x1p53 - 1, &number)) // past this a double skips whole numbers
        return false;
    *(int64_t *)value = (int64_t)number;
    return true;
}

bool read_int_or_word(const Option *option, Node *node, void *value) {
    *(int *)value = 0;
    return node_is_word(node, option->fallback) ? respell(node, option->fallback, false)
                                                : read_int(option, node, value);
}

bool read_int_pair(const Option *option, Node *node, void *value) {
    int *pair = value;
    if (node->kind == NODE_LIST && node->count != 2)
        return node_refuse(node, "expected N or [H, W], but found %s", node_describe(node).text);
    for (int i = 0; i < 2; i++)
        if (!read_int(option, node->kind == NODE_LIST ? node->items[i] : node, &pair[i]))
            return false;
    return true;
}

bool read_real(const Option *option, Node *node, void *value) {
    return read_number(option, node, INFINITY, value);
}

bool read_real_pair(const Option *option, Node *node, void *value) {
    double *pair = value;
    if (node->kind != NODE_LIST || node->count != 2)
        return node_refuse(node, "expected two numbers, as in %s, but found %s", option->fallback,
                           node_describe(node).text);
    return read_real(option, node->items[0], &pair[0]) && read_real(option, node->items[1], &pair[1]);
}

static bool is_false(const Node *node) {
    return node_is_word(node, "false") || node_is_word(node, "no") || node_is_word(node, "off");
}

bool node_is_off(const Node *node) {
    return is_false(node) || node_is_word(node, "none");
}

bool read_bool(const Option *option, Node *node, void *value) {
    (void)option;
    bool yes = node_is_word(node, "true") || node_is_word(node, "yes") || node_is_word(node, "on");
    if (!yes && !is_false(node))
        return node_refuse(node, "expected true or false, but found %s", node_describe(node).text);
    *(bool *)value = yes;
    return respell(node, yes ? "true" : "false", false);
}

bool read_text(const Option *option, Node *node, void *value) {
    (void)option;
    const char *text = node->typed ? node->typed : node->kind == NODE_SCALAR ? node->text : NULL;
    if (!text || !*text)
        return node_refuse(node, "expected text, but found %s", node_describe(node).text);
    // Only a plain word reads back as text in every YAML parser.
    bool plain = strchr("abcdefghijklmnopqrstuvwxyz/", text[0]) && strlen(text) > strlen("false");
    if (!respell(node, text, !plain))
        return false;
    *(const char **)value = node->text;
    return true;
}

bool read_path(const Option *option, Node *node, void *value) {
    const char **path = value;
    if (!read_text(option, node, path))
        return false;
    *path = path_resolve(node->document->pool, node->document->folder, *path);
    node->is_path = true;
    return *path && respell(node, *path, false);
}

bool read_choice(const Option *option, Node *node, void *value) {
    Suggestion suggestion = {.given = node->kind == NODE_SCALAR ? node->text : ""};
    for (int i = 0; option->choices[i]; i++)
        if (node_is_word(node, option->choices[i]) ||
            (strcmp(option->choices[i], "off") == 0 && node_is_off(node))) {
            *(int *)value = i;
            return respell(node, option->choices[i], false);
        }
    for (int i = 0; option->choices[i]; i++)
        suggestion_offer(&suggestion, option->choices[i]);
    node_refuse(node, "%s is not known", node_describe(node).text);
    return suggestion_append(&suggestion);
}

bool read_size(const Option *option, Node *node, void *value) {
    static const char units[] = "bkmgt";
    char number[32] = "";
    const char *text = node->kind == NODE_SCALAR ? node->text : "",
               *unit = text + strspn(text, "0123456789.");
    double amount = 0;
    *(int64_t *)value = 0;
    if (node_is_word(node, option->fallback))
        return respell(node, option->fallback, false);
    snprintf(number, sizeof number, "%.*s", (int)(unit - text), text);
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(units, tolower((unsigned char)*unit)) : NULL;
    if (!prefix || !parse_number(number, &amount) ||
        (unit[1] && (prefix == units || (strcasecmp(unit + 1, "B") != 0 && strcasecmp(unit + 1, "iB") != 0))))
        return node_refuse(node, "expected a size such as 512MB or 4GB, or %s, but found %s",
                           option->fallback, node_describe(node).text);
    *(int64_t *)value = (int64_t)fmin(ldexp(amount, 10 * (int)(prefix - units)), 0x1p62);
    return *(int64_t *)value > 0 || node_refuse(node, "'%s' must be above zero", text);
}

bool read_span(const Option *option, Node *node, void *value) {
    Span *span = value;
    if (node->kind != NODE_SCALAR)
        return node_refuse(node, "expected a span such as 10s or 10 steps, but found %s",
                           node_describe(node).text);
    if (!span_parse(node->text, span)) {
        node_blame(node);
        return false;
    }
    if (span->amount == 0 && option->above_min)
        return node_refuse(node, "'%s' must be above zero", node->text);
    return respell(node, format_span(*span).text, false);
}

bool read_step_span(const Option *option, Node *node, void *value) {
    const char *written = node->text;
    return read_span(option, node, value) &&
           (((Span *)value)->unit != SPAN_SECONDS ||
            node_refuse(node, "'%s' is a time, which would make runs differ; use steps, epochs or %%",
                        written));
}

bool read_node(const Option *option, Node *node, void *value) {
    (void)option;
    *(Node **)value = node;
    return true;
}

bool read_text_list(const Option *option, Node *node, void *value) {
    if (node->kind != NODE_LIST && !node_wrap(node, NULL))
        return false;
    for (int i = 0; i < node->count; i++)
        if (!read_text(option, node->items[i], &(const char *){0}))
            return false;
    return read_node(option, node, value);
}
