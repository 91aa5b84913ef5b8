#include "datasets/dataset/overlap.h"

#include "core/base/dictionary.h"
#include "core/base/notice.h"
#include "core/base/path.h"
#include "datasets/cache/cache.h"
#include "datasets/common/scan.h"

enum { MOST_PROBES = 500 }; // from each split
enum { TRAINING, VALIDATION, SIDES };

// Some samples of each split, by the hashes of their inputs.
typedef struct {
    Pool pool;
    const Split *train;
    Dictionary hashes;
    int numbers[SIDES][MOST_PROBES], counts[SIDES];
    int32_t *seen; // by number: how often training has it
} Probes;

// Padding differs from file to file.
static uint64_t hash_inputs(const Schema *schema, const void *const *fields, int64_t sample) {
    uint64_t hash = 0;
    for (int i = 0; i < schema->inputs; i++) {
        int64_t bytes = field_bytes(&schema->fields[i]);
        const void *values = (const char *)fields[i] + sample * bytes;
        while (schema->fields[i].longest && ((const int32_t *)values)[bytes / 4 - 1] < 0)
            bytes -= 4;
        hash = 3 * hash + hash_of(values, (size_t)bytes);
    }
    return hash;
}

static bool add_probes(Probes *probes, int side, const Split *split) {
    const Source *source = split->source;
    const int64_t apart = divide_up(source->count, MOST_PROBES);
    void *to[MOST_FIELDS] = {0};
    for (int i = 0; i < source->schema.inputs; i++)
        if (!(to[i] = pool_alloc(&probes->pool, 1, (size_t)field_bytes(&source->schema.fields[i]))))
            return false;
    for (int64_t record = 0; record < source->count; record += apart) {
        if (!split_has(split, record))
            continue;
        if (!source->read(source, (Range){record, record + 1}, to))
            return false;
        const uint64_t hash = hash_inputs(&source->schema, (const void *const *)to, 0);
        const int number =
            dictionary_intern(&probes->pool, &probes->hashes, (const char *)&hash, sizeof hash);
        if (number < 0)
            return false;
        probes->numbers[side][probes->counts[side]++] = number;
    }
    return true;
}

static bool count_piece(void *context, const Piece *piece) {
    const Probes *probes = context;
    for (int64_t record = piece->records.begin; record < piece->records.end; record++) {
        const uint64_t hash =
            hash_inputs(&probes->train->source->schema, piece->fields, record - piece->records.begin);
        const int found = dictionary_find(&probes->hashes, (const char *)&hash, sizeof hash);
        if (found >= 0 && split_has(probes->train, record) && probes->seen[found] < 2)
            probes->seen[found]++;
    }
    return true;
}

static bool count_in_training(const void *context, void *result) {
    Probes probes = *(const Probes *)context;
    probes.seen = result;
    return scan_source(probes.train->source, only_field(probes.train->source->schema.inputs) - 1, count_piece,
                       &probes);
}

// A training sample always meets itself.
static double share_met(const Probes *probes, int side) {
    int met = 0;
    for (int i = 0; i < probes->counts[side]; i++)
        met += probes->seen[probes->numbers[side][i]] > (side == TRAINING);
    return met / (double)max64(probes->counts[side], 1);
}

bool note_overlap(const Split *train, const Split *val) {
    const double noticeable = 0.03;
    const char *trained = train->source->name, *scored = val->source->name;
    if (path_is_same(trained, scored)) {
        note("data.val is the training data itself, so validation scores samples that were trained on");
        return true;
    }
    Probes probes = {.train = train};
    bool ok = add_probes(&probes, TRAINING, train) && add_probes(&probes, VALIDATION, val) &&
              (probes.seen = POOL_NEW(&probes.pool, int32_t, probes.hashes.count));
    uint64_t identity = 0;
    for (int i = 0; ok && i < probes.hashes.count; i++)
        identity = 3 * identity + hash_of(probes.hashes.keys[i].bytes, probes.hashes.keys[i].length);
    ok = ok && cache_recall(train, "overlap 1", identity, count_in_training, &probes, probes.seen,
                            probes.hashes.count * (int64_t)sizeof(int32_t));
    if (ok && share_met(&probes, VALIDATION) > 2 * share_met(&probes, TRAINING) + noticeable)
        note("about %.0f%% of the validation samples in %s are also in %s, so validation will look too good; "
             "give data.val other samples",
             100 * share_met(&probes, VALIDATION), scored, trained);
    pool_free(&probes.pool);
    return ok;
}
