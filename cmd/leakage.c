#include "cmd/leakage.h"

#include "core/base/notice.h"

// Unlike nodes_are_equal, it takes a default for a key that the earlier config's release did not have.
static bool same_key(const Node *section, const Node *earlier, const char *key) {
    const Node *own = node_get(section, key), *other = node_get(earlier, key);
    return own && other ? !node_difference(own, other, &(const Node *){0}) : own == other;
}

static bool has_same_data(const Job *job, const Checkpoint *weights) {
    const Node *data = job->settings.data, *earlier = node_get(weights->config, "data");
    return weights->fingerprint == job->data.dataset.fingerprint ||
           (same_key(data, earlier, "type") && same_key(data, earlier, "path") &&
            same_key(data, earlier, "source"));
}

static const Node *split_seed(const Node *config) {
    const Node *own = node_get(node_get(config, "data"), "seed");
    return own ? own : node_get(config, "seed");
}

// `{fraction: F, most: N}` is F where it holds out fewer than N.
static const Node *plain_val(const Node *data, int64_t held_out) {
    const Node *val = node_get(data, "val"), *most = node_get(val, "most");
    double limit = 0;
    return most && parse_number(most->text, &limit) && (double)held_out < limit ? node_get(val, "fraction")
                                                                                : val;
}

// The first key that makes the job hold out other samples than the `earlier` config did, or NULL.
static const char *key_that_moves_split(const Job *job, const Node *earlier) {
    const Node *data = job->settings.data, *earlier_data = node_get(earlier, "data");
    const DataSettings *settings = &job->data_settings;
    const int64_t held_out = job->data.dataset.val.count;
    const bool has_folds = job->settings.folds.count;
    const bool is_drawn = (has_folds || settings->val.kind == VAL_FRACTION) && !samples_keep_order(settings);
    if (!nodes_are_equal(node_get(job->config, "folds"), node_get(earlier, "folds")))
        return "folds";
    if (!has_folds && !nodes_are_equal(plain_val(data, held_out), plain_val(earlier_data, held_out)))
        return "data.val";
    if (!same_key(data, earlier_data, "limit"))
        return "data.limit";
    if (is_drawn && !same_key(data, earlier_data, "group"))
        return "data.group";
    if (is_drawn && !nodes_are_equal(split_seed(job->config), split_seed(earlier)))
        return node_get(data, "seed") || node_get(earlier_data, "seed") ? "data.seed" : "seed";
    return NULL;
}

void note_leakage(const Job *job, const Checkpoint *weights) {
    const bool has_folds = job->settings.folds.count;
    const bool holds_out = has_folds || val_is_share(&job->data_settings);
    if (!holds_out || !node_get(weights->config, "data") || !has_same_data(job, weights))
        return;
    const char *key = key_that_moves_split(job, weights->config);
    if (key && has_folds)
        note("the weights were trained on samples of this data that the folds hold out, so the out-of-fold "
             "scores will be too good");
    else if (key)
        note("the weights were trained on this data with another %s, so validation may score samples that "
             "they were trained on; keep %s as it was",
             key, key);
}
