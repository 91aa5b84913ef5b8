#include "cmd/compare/differences.h"

#include "core/config/node_json.h"

// Keys are listed in this order, since a terminal has room only for the first.
enum { OF_EVERY_RUN, OF_SOME_RUNS, INCIDENTAL, KIND_COUNT };

static const char incidental_keys[] = MACHINE_KEYS "name tune recompute shard rank_timeout checkpoint report";

// It goes through all the configs at once. At each place it has a node for each run, or NULL.
typedef struct {
    PastRun *runs;
    int count;
    json_t *keys[KIND_COUNT];
} Walk;

static bool record(Walk *walk, const char *path, const Node **nodes) {
    bool some_lack_it = false;
    for (int i = 0; i < walk->count; i++) {
        some_lack_it |= !nodes[i];
        if (nodes[i] && json_object_set_new(json_object_get(walk->runs[i].row.fields, "settings"), path,
                                            node_to_json(nodes[i])) != 0)
            return fail("out of memory");
    }
    const int kind = override_sets_any(path, incidental_keys) ? INCIDENTAL
                     : some_lack_it                           ? OF_SOME_RUNS
                                                              : OF_EVERY_RUN;
    return json_array_append_new(walk->keys[kind], json_string(path)) == 0 || fail("out of memory");
}

static bool compare_nodes(Walk *walk, const char *path, const Node **nodes);

// `key` is NULL for an item of a list.
static bool compare_items(Walk *walk, const char *path, const Node **parents, const char *key, int index) {
    Pool pool = {0};
    const Node **items = POOL_NEW(&pool, const Node *, walk->count);
    const char *inner = key ? pool_format(&pool, "%s%s%s", path, *path ? "." : "", key)
                            : pool_format(&pool, "%s.%d", path, index);
    for (int i = 0; items && i < walk->count; i++)
        items[i] = key ? node_get(parents[i], key) : parents[i]->items[index];
    const bool ok = items && inner && compare_nodes(walk, inner, items);
    pool_free(&pool);
    return ok;
}

static bool compare_maps(Walk *walk, const char *path, const Node **maps) {
    for (int run = 0; run < walk->count; run++)
        for (int i = 0; i < maps[run]->count; i++) {
            const char *key = maps[run]->items[i]->key;
            int first = 0;
            while (!node_get(maps[first], key))
                first++;
            if (first == run && !compare_items(walk, path, maps, key, 0))
                return false;
        }
    return true;
}

// Layers are compared one by one where the lists are equally long, but a list of plain values is one setting.
static bool compare_nodes(Walk *walk, const char *path, const Node **nodes) {
    bool same = true, all_maps = true, all_lists = true, nested = false;
    for (int i = 0; i < walk->count; i++) {
        same = same && nodes_are_equal(nodes[i], nodes[0]);
        all_maps = all_maps && nodes[i] && nodes[i]->kind == NODE_MAP;
        all_lists =
            all_lists && nodes[i] && nodes[i]->kind == NODE_LIST && nodes[i]->count == nodes[0]->count;
    }
    if (same || all_maps)
        return same || compare_maps(walk, path, nodes);
    for (int i = 0; all_lists && i < nodes[0]->count; i++)
        nested |= nodes[0]->items[i]->count > 0;
    for (int i = 0; nested && i < nodes[0]->count; i++)
        if (!compare_items(walk, path, nodes, NULL, i))
            return false;
    return nested || record(walk, path, nodes);
}

json_t *differences_find(Pool *pool, PastRun *runs, int count) {
    Walk walk = {.runs = runs, .count = count, .keys = {json_array(), json_array(), json_array()}};
    const Node **configs = POOL_NEW(pool, const Node *, count);
    for (int i = 0; configs && i < count; i++) {
        configs[i] = runs[i].job.config;
        event_value(&runs[i].row, "settings", json_object());
    }
    bool ok = configs && compare_nodes(&walk, "", configs);
    for (int kind = 1; kind < KIND_COUNT; kind++) {
        ok = ok && (json_array_extend(walk.keys[0], walk.keys[kind]) == 0 || fail("out of memory"));
        json_decref(walk.keys[kind]);
    }
    if (!ok)
        json_decref(walk.keys[0]);
    return ok ? walk.keys[0] : NULL;
}
