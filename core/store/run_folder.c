#include "core/store/run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "core/base/notice.h"
#include "core/base/path.h"
#include "core/config/config.h"

static const char runs[] = "runs";
static const char config_title[] = "# Every setting of this run.";

// The precision may change only to or from `auto`, and that is checked apart.
static const char *const free_on_resume[] = {
    "name",       "device", "threads", "micro_batch", "memory_limit", "rank_timeout", "epochs", "steps",
    "checkpoint", "report", "tune",    "precision",   "recompute",    "shard",        NULL};
static const char *const free_across_ranks[] = {"name", "device", "threads", "memory_limit", "weights", NULL};

// Takes out of `section`, which may be NULL, the keys that are paths in `like`.
static void remove_paths(Node *section, const Node *like) {
    node_remove(section, "path"); // which `source` may have stood in for
    for (int i = 0; like && i < like->count; i++)
        if (like->items[i]->is_path)
            node_remove(section, like->items[i]->key);
}

// A copy without the keys that may differ. Given `moved`, the data section of this run, the data may be
// anywhere: its fingerprint says whether it is the same.
static Node *fixed_part(const Node *config, const char *const *free_keys, const Node *moved) {
    const Node *data = node_get(config, "data"), *val = node_get(data, "val");
    Node *copy = node_shallow_copy(config), *data_copy = data ? node_shallow_copy(data) : NULL;
    if (!copy || (data && !node_set(copy, "data", data_copy)) ||
        (val && !node_set(data_copy, "val", node_shallow_copy(val))))
        return NULL;
    for (; *free_keys; free_keys++)
        node_remove(copy, *free_keys);
    if (moved) {
        node_remove(data_copy, "test");
        remove_paths(data_copy, moved);
        remove_paths(node_get(data_copy, "val"), node_get(moved, "val"));
    }
    return copy;
}

// `owner` says whose the other config is.
static bool check_same(const Node *config, const Node *theirs, const char *owner,
                       const char *const *free_keys, bool anywhere) {
    const Node *moved = anywhere ? node_get(config, "data") : NULL;
    const Node *own = fixed_part(config, free_keys, moved), *fixed = fixed_part(theirs, free_keys, moved),
               *other = NULL;
    const Node *changed = own && fixed ? node_difference(own, fixed, &other) : NULL;
    if (!changed)
        return own && fixed;
    bool removed = changed->document == theirs->document;
    return refuse("%s is %s, but %s has %s", node_path(changed).text,
                  removed ? "not set" : node_describe(changed).text, owner,
                  removed ? node_describe(changed).text
                  : other ? node_describe(other).text
                          : "none");
}

bool run_configs_match(const Node *config, const Node *theirs, const char *owner) {
    return check_same(config, theirs, owner, (const char *const[]){NULL}, false);
}

bool run_configs_match_across_ranks(const Node *config, const Node *first) {
    if (check_same(config, first, "rank 0", free_across_ranks, true))
        return true;
    error_advise("; all ranks need the same config. For separate runs, set TRAINER_MPI=off");
    return false;
}

static bool refuse_change(const char *folder) {
    error_prepend("cannot resume %s: ", folder);
    error_advise(". Only device, threads, tune, micro_batch, memory_limit, recompute, shard, rank_timeout, "
                 "report, checkpoint, epochs and steps may change; to go on with other settings, start a new "
                 "run with weights=%s%s",
                 folder, folder_has_folds(folder) ? "/fold-1" : "");
    return false;
}

// `own` is what the run has, or NULL where that is not known.
static bool check_precision(const Node *config, const char *own) {
    const Node *asked = node_get(config, "precision");
    return !own || strcasecmp(own, "auto") == 0 || node_is_word(asked, "auto") || node_is_word(asked, own) ||
           refuse("precision is %s, but the run has %.20s", node_describe(asked).text, own);
}

static bool check_same_config(const Node *config, const Node *earlier, const char *folder, bool anywhere) {
    const Node *precision = node_get(earlier, "precision");
    return (check_same(config, earlier, "the run", free_on_resume, anywhere) &&
            check_precision(config, precision ? precision->text : NULL)) ||
           refuse_change(folder);
}

bool run_folder_check_precision(const RunFolder *folder, const Node *config, const Progress *earlier) {
    return check_precision(config, precision_names[progress_precision(earlier)]) ||
           refuse_change(folder->path);
}

static bool name_files(RunFolder *folder, Pool *pool, const char *path) {
    folder->path = path_without_last_slashes(pool, path);
    folder->config = path_join(pool, folder->path, RUN_CONFIG);
    folder->last = path_join(pool, folder->path, RUN_LAST);
    folder->best = path_join(pool, folder->path, RUN_BEST);
    folder->metrics = path_join(pool, folder->path, RUN_METRICS);
    return folder->path && folder->config && folder->last && folder->best && folder->metrics;
}

const char *run_folder_numbered(Pool *pool, const char *name, long number) {
    return pool_format(pool, "%s/%s-%ld", runs, name, number);
}

long run_folder_highest(const char *name, long bound) {
    long highest = 0;
    DIR *listing = opendir(runs);
    if (!listing && error_kind_of(errno) == ERROR_SYSTEM)
        return fail("cannot read the folder %s: %s", runs, strerror(errno)), -1;
    for (const struct dirent *entry = listing ? readdir(listing) : NULL; entry; entry = readdir(listing)) {
        char *end = NULL;
        bool matches = starts_with(entry->d_name, name) && entry->d_name[strlen(name)] == '-';
        long number = matches ? strtol(entry->d_name + strlen(name) + 1, &end, 10) : 0;
        if (matches && !*end && number > highest && number < bound)
            highest = number;
    }
    if (listing)
        closedir(listing);
    return highest;
}

static bool find_same_run(RunFolder *folder, const Node *config) {
    Pool *pool = config->document->pool;
    const char *name = node_get(config, "name")->text;
    long number = INT_MAX;
    while ((number = run_folder_highest(name, number)) > 0) {
        const char *path = run_folder_numbered(pool, name, number);
        if (!path || !name_files(folder, pool, path))
            return false;
        Pool scratch = {0};
        const Node *earlier = config_load(&scratch, folder->config, NULL);
        bool same = earlier && check_same_config(config, earlier, path, false);
        pool_free(&scratch);
        if (same || error_last()->kind == ERROR_SYSTEM)
            return same;
    }
    *folder = (RunFolder){0};
    return number == 0;
}

static bool holds_our_config(const RunFolder *folder) {
    char start[sizeof config_title] = "";
    InputFile file = {0};
    bool read = input_open(&file, folder->config) && input_read(&file, 0, start, sizeof start - 1);
    input_close(&file);
    return read && strcmp(start, config_title) == 0;
}

static bool check_holds_no_run(const RunFolder *folder) {
    return !(path_exists(folder->config) || path_exists(folder->last) || path_exists(folder->best) ||
             path_exists(folder->metrics)) ||
           refuse("%s already holds a run; add --resume to go on with it, or choose another --out",
                  folder->path);
}

// A run that was killed before its first save starts afresh, but nothing else may be overwritten.
static bool open_to_resume(RunFolder *folder, const Node *config, Checkpoint *last) {
    bool has_last = path_exists(folder->last);
    if (!has_last && (path_exists(folder->config) || path_exists(folder->metrics)) &&
        !holds_our_config(folder))
        return refuse("%s holds a config.yaml or metrics.csv that no run wrote; choose another --out",
                      folder->path);
    if (folder_has_folds(folder->path) && path_exists(folder->config)) {
        const Node *earlier = config_load(config->document->pool, folder->config, NULL);
        return earlier && check_same_config(config, earlier, folder->path, true);
    }
    if (!has_last && !path_exists(folder->best))
        return true;
    bool ok = checkpoint_open(config->document->pool, last, has_last ? folder->last : folder->best, false) &&
              check_same_config(config, last->config, folder->path, true);
    if (!has_last) {
        checkpoint_close(last);
        *last = (Checkpoint){0};
    }
    return ok;
}

bool run_folder_find(RunFolder *folder, const Node *config, const char *out, bool resume, Checkpoint *last) {
    *folder = (RunFolder){0};
    if (out ? !name_files(folder, config->document->pool, out) : resume && !find_same_run(folder, config))
        return false;
    if (!folder->path || !path_is_folder(folder->path))
        return true;
    return folder_claim(&folder->claim, folder->path) &&
           (resume ? open_to_resume(folder, config, last) : check_holds_no_run(folder));
}

// mkdir decides between runs that start at the same moment.
const char *run_folder_create_numbered(Pool *pool, const char *name) {
    if (!folder_create(runs))
        return NULL;
    for (long number = run_folder_highest(name, INT_MAX) + 1; number > 0; number++) {
        const char *path = run_folder_numbered(pool, name, number);
        if (!path || mkdir(path, 0777) == 0)
            return path;
        if (errno != EEXIST) {
            fail("cannot create the folder %s: %s", path, strerror(errno));
            return NULL;
        }
    }
    return NULL;
}

static bool create_numbered(RunFolder *folder, const Node *config) {
    const char *path = run_folder_create_numbered(config->document->pool, node_get(config, "name")->text);
    return path && name_files(folder, config->document->pool, path);
}

static bool create_and_claim(RunFolder *folder, const Node *config) {
    return (folder->path ? folder_create(folder->path) : create_numbered(folder, config)) &&
           folder_claim(&folder->claim, folder->path) && check_holds_no_run(folder);
}

// A run that starts afresh would overwrite the best weights of the one whose `last` is gone.
static bool set_best_aside(const RunFolder *folder, Pool *pool) {
    const char *path = NULL;
    for (int number = 1; number == 1 || (path && path_exists(path)); number++)
        path = pool_format(pool, "%s/earlier-best-%d.safetensors", folder->path, number);
    if (!path || rename(folder->best, path) != 0)
        return path && fail("cannot rename %s: %s", folder->best, strerror(errno));
    note("there is no %s, so the run starts afresh; its best weights so far are kept as %s", folder->last,
         path);
    return true;
}

bool run_folder_begin(RunFolder *folder, const Node *config, const char *config_text) {
    if (!folder->claim.path && !create_and_claim(folder, config))
        return false;
    if (!folder_claim_check(&folder->claim)) // opening the data may have taken long
        return false;
    if (path_exists(folder->best) && !path_exists(folder->last) &&
        !set_best_aside(folder, config->document->pool))
        return false;
    const char *text = pool_format(config->document->pool, "%s\n%s", config_title, config_text);
    return text && file_replace(folder->config, text);
}

void run_folder_close(RunFolder *folder) {
    folder_release(&folder->claim);
    *folder = (RunFolder){0};
}
