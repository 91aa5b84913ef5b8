#include "cmd/sweep/grid.h"

#include <math.h>
#include <string.h>

#include "core/base/encoding.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/config/yaml.h"

// Up to the first comma that lies outside brackets and quotes. As in YAML, a quote only opens at the start of
// a value.
static size_t value_length(const char *text) {
    size_t length = 0;
    char quote = 0;
    for (int depth = 0; text[length] && (quote || depth > 0 || text[length] != ','); length++) {
        char c = text[length];
        if (quote)
            quote = (char)(c == quote ? 0 : quote);
        else if ((c == '"' || c == '\'') && (length == 0 || strchr("[{,: ", text[length - 1])))
            quote = c;
        else
            depth += (c == '[' || c == '{' || c == '(') - (c == ']' || c == '}' || c == ')');
    }
    return length;
}

static bool read_axis(Pool *pool, const char *argument, GridAxis *axis) {
    const char *text = strchr(argument, '=');
    axis->key = pool_format(pool, "%.*s", (int)(text - argument), argument);
    while (axis->key && *text) {
        text += 1 + strspn(text + 1, " ");
        size_t length = value_length(text);
        const char *value = length ? pool_format(pool, "%.*s", (int)length, text) : NULL;
        if (!length)
            return refuse("%.200s: a value is missing beside a comma or the '='", argument);
        if (!value || !POOL_APPEND(pool, axis->values, axis->count, value))
            return false;
        text += length;
    }
    return axis->key != NULL;
}

bool grid_read(const Invocation *invocation, Grid *grid) {
    *grid = (Grid){POOL_NEW(invocation->pool, GridAxis, invocation->override_count),
                   invocation->override_count, 1};
    if (!grid->axis_count)
        return refuse("there is nothing to sweep; give a key and its values, as in batch_size=32,256,2048");
    for (int i = 0; grid->axes && i < grid->axis_count; i++) {
        if (!read_axis(invocation->pool, invocation->overrides[i], &grid->axes[i]))
            return false;
        for (int earlier = 0; earlier < i; earlier++)
            if (grid->axes[earlier].count > 1 && name_is_under(grid->axes[earlier].key, grid->axes[i].key))
                return refuse("%.200s would undo the values of %.200s before it", invocation->overrides[i],
                              grid->axes[earlier].key);
        if ((int64_t)grid->trials * grid->axes[i].count > MOST_TRIALS)
            return refuse("the grid is past the limit of 10,000 trials");
        grid->trials *= grid->axes[i].count;
    }
    return grid->axes != NULL;
}

static const char *value_in(const Grid *grid, int trial, int axis) {
    for (int later = grid->axis_count - 1; later > axis; later--)
        trial /= grid->axes[later].count;
    return grid->axes[axis].values[trial % grid->axes[axis].count];
}

const char **grid_overrides(Pool *pool, const Grid *grid, int trial) {
    const char **overrides = POOL_NEW(pool, const char *, grid->axis_count);
    for (int axis = 0; overrides && axis < grid->axis_count; axis++) {
        overrides[axis] = pool_format(pool, "%s=%s", grid->axes[axis].key, value_in(grid, trial, axis));
        if (!overrides[axis])
            return NULL;
    }
    return overrides;
}

static json_t *typed_scalar(const Node *node) {
    double number = 0;
    if (!node->quoted && parse_number(node->text, &number))
        return strpbrk(node->text, ".eE") || fabs(number) > 0x1p53 ? json_real(number)
                                                                   : json_integer((json_int_t)number);
    bool is_true = node_is_word(node, "true");
    return !node->quoted && (is_true || node_is_word(node, "false")) ? json_boolean(is_true)
                                                                     : json_string(node->text);
}

static json_t *typed_value(const Node *node) {
    if (node->kind == NODE_NULL || node->kind == NODE_SCALAR)
        return node->kind == NODE_NULL ? json_null() : typed_scalar(node);
    json_t *value = node->kind == NODE_LIST ? json_array() : json_object();
    for (int i = 0; value && i < node->count; i++)
        if (node->kind == NODE_LIST) {
            value = json_with_item(value, typed_value(node->items[i]));
        } else if (json_object_set_new(value, node->items[i]->key, typed_value(node->items[i])) != 0) {
            json_decref(value);
            return NULL;
        }
    return value;
}

json_t *grid_settings(Pool *pool, const Grid *grid, int trial) {
    json_t *settings = json_object();
    for (int axis = 0; settings && axis < grid->axis_count; axis++) {
        if (grid->axes[axis].count == 1 && grid->trials > 1)
            continue;
        const char *text = value_in(grid, trial, axis);
        const Node *node = yaml_read((Document){pool, text}, text, strlen(text));
        if (json_object_set_new(settings, grid->axes[axis].key,
                                node ? typed_value(node) : json_string(name_to_utf8(pool, text))) != 0) {
            json_decref(settings);
            return NULL;
        }
    }
    return settings;
}
