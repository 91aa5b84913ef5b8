#include "cmd/sweep/grid.h"

#include <string.h>

#include "cmd/sweep/range.h"
#include "core/base/dictionary.h"
#include "core/base/encoding.h"
#include "core/base/hash.h"
#include "core/base/json.h"
#include "core/base/notice.h"
#include "core/base/random.h"
#include "core/config/node_json.h"
#include "core/config/yaml.h"
#include "core/report/means.h"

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

static bool check_ranges(GridAxis *axis, const char *argument, bool is_random) {
    NumberRange range;
    axis->varies = axis->count > 1;
    for (int i = 0; i < axis->count; i++) {
        if (!range_parse(axis->values[i], &range))
            continue;
        if (is_seed_key(axis->key))
            return refuse("%.200s: every setting is tried with the same seeds, so list them, as in %s=1,2,3",
                          argument, axis->key);
        if (!is_random)
            return refuse(
                "%.200s: a range needs --random N, which draws N settings; or list the values, with "
                "commas between them",
                argument);
        if (range.low >= range.high)
            return refuse("%.200s: a range goes from a lower number to a higher one, as in 1e-4..1e-1",
                          argument);
        axis->varies = true;
    }
    return true;
}

static bool multiply_trials(Grid *grid, int factor) {
    if ((int64_t)grid->trials * factor > MOST_TRIALS)
        return refuse("the grid is past the limit of 10,000 trials");
    grid->trials *= factor;
    return true;
}

// It depends only on the key, its values and the attempt. So the same command draws the same settings, and
// more draws begin with those of fewer.
static const char *draw_value(Pool *pool, const GridAxis *axis, int attempt) {
    const uint64_t key =
        random_key(hash_of(axis->key, strlen(axis->key)), RANDOM_SAMPLING, (uint64_t)attempt);
    const char *value = axis->values[random_below(key, 0, axis->count)];
    NumberRange range;
    return range_parse(value, &range) ? pool_text(pool, range_draw(&range, random_unit(key, 1)).text) : value;
}

// Makes one attempt at the next setting, which counts only if it is new to `seen`.
static bool draw_setting(Pool *pool, Grid *grid, int attempt, Dictionary *seen) {
    Pool scratch = {0};
    const int setting = seen->count;
    const char *all = "";
    for (const GridAxis *axis = grid->axes; all && axis < grid->axes + grid->axis_count; axis++) {
        const char *value = axis->drawn ? draw_value(&scratch, axis, attempt) : "";
        all = value ? pool_format(&scratch, "%s%s\n", all, value) : NULL;
    }
    const bool is_new = all && dictionary_find(seen, all, strlen(all)) < 0;
    bool ok = all && (!is_new || dictionary_add(pool, seen, all, strlen(all)));
    for (GridAxis *axis = grid->axes; ok && is_new && axis < grid->axes + grid->axis_count; axis++)
        ok = !axis->drawn || (axis->drawn[setting] = draw_value(pool, axis, attempt));
    pool_free(&scratch);
    return ok;
}

// Lists and whole numbers may hold fewer settings than were asked for. A long run of repeats shows that.
static bool draw_settings(Pool *pool, Grid *grid, int wanted) {
    Dictionary seen = {0};
    for (int attempt = 0, repeats = 0; seen.count < wanted && repeats < 2000 + 100 * seen.count; attempt++) {
        const int before = seen.count;
        if (!draw_setting(pool, grid, attempt, &seen))
            return false;
        repeats = seen.count > before ? 0 : repeats + 1;
    }
    if (seen.count < wanted)
        note("these values make only %d different setting%s, so --random draws no more", seen.count,
             plural(seen.count));
    return multiply_trials(grid, seen.count);
}

// `draws` is 0 without --random.
static bool add_axis(Pool *pool, Grid *grid, const char *argument, int draws) {
    GridAxis *axis = &grid->axes[grid->axis_count++];
    if (!read_axis(pool, argument, axis) || !check_ranges(axis, argument, draws > 0))
        return false;
    for (const GridAxis *earlier = grid->axes; earlier < axis; earlier++)
        if (earlier->varies && name_is_under(earlier->key, axis->key))
            return refuse("%.200s would undo the values of %.200s before it", argument, earlier->key);
    if (draws && axis->varies && !is_seed_key(axis->key))
        return (axis->drawn = POOL_NEW(pool, const char *, draws)) != NULL;
    return multiply_trials(grid, axis->count);
}

bool grid_read(const Invocation *invocation, const char *random, Grid *grid) {
    const FlagRange allowed = {.least = 1, .most = MOST_TRIALS, .is_whole = true};
    double asked = 0;
    bool has_drawn = false;
    if (!invocation->override_count)
        return refuse("there is nothing to sweep; give a key and its values, as in batch_size=32,256,2048");
    *grid = (Grid){.axes = POOL_NEW(invocation->pool, GridAxis, invocation->override_count), .trials = 1};
    if (!grid->axes || !flag_read_number("--random", random, allowed, &asked))
        return false;
    const int draws = (int)asked;
    for (int i = 0; i < invocation->override_count; i++) {
        if (!add_axis(invocation->pool, grid, invocation->overrides[i], draws))
            return false;
        has_drawn |= grid->axes[i].drawn != NULL;
    }
    if (draws && !has_drawn)
        return refuse(
            "--random has nothing to draw from; give a range or a list, as in optimizer.lr=1e-4..1e-1");
    return !draws || draw_settings(invocation->pool, grid, draws);
}

const GridAxis *grid_axis(const Grid *grid, const char *key) {
    for (int i = grid->axis_count - 1; i >= 0; i--)
        if (strcmp(grid->axes[i].key, key) == 0)
            return &grid->axes[i];
    return NULL;
}

bool grid_has_seeds(const Grid *grid) {
    for (int i = 0; i < grid->axis_count; i++)
        if (grid->axes[i].varies && is_seed_key(grid->axes[i].key))
            return true;
    return false;
}

static const char *value_in(const Grid *grid, int trial, int index) {
    const GridAxis *axis = &grid->axes[index];
    for (int faster = axis->drawn ? 0 : index + 1; faster < grid->axis_count; faster++)
        trial /= grid->axes[faster].drawn ? 1 : grid->axes[faster].count;
    return axis->drawn ? axis->drawn[trial] : axis->values[trial % axis->count];
}

const char **grid_overrides(Pool *pool, const Grid *grid, int trial) {
    const char **overrides = POOL_NEW(pool, const char *, grid->axis_count + 1);
    for (int axis = 0; overrides && axis < grid->axis_count; axis++) {
        overrides[axis] = pool_format(pool, "%s=%s", grid->axes[axis].key, value_in(grid, trial, axis));
        if (!overrides[axis])
            return NULL;
    }
    return overrides;
}

json_t *grid_settings(Pool *pool, const Grid *grid, int trial) {
    json_t *settings = json_object();
    bool any_varies = false;
    for (int axis = 0; axis < grid->axis_count; axis++)
        any_varies |= grid->axes[axis].varies;
    for (int axis = 0; settings && axis < grid->axis_count; axis++) {
        if (any_varies && !grid->axes[axis].varies)
            continue;
        const char *text = value_in(grid, trial, axis);
        const Node *node = yaml_read((Document){pool, text}, text, strlen(text));
        settings = json_with_key(settings, grid->axes[axis].key,
                                 node ? node_to_json(node) : json_string(name_to_utf8(pool, text)));
    }
    return settings;
}
