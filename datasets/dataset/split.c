#include "datasets/dataset/split.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/random.h"
#include "datasets/common/scan.h"

bool split_empty(Pool *pool, const Split *like, Split *split) {
    *split = *like;
    split->count = 0;
    split->members = POOL_NEW(pool, uint64_t, split_words(split));
    return split->members != NULL;
}

int split_strata_target(const Split *split) {
    const Schema *schema = &split->source->schema;
    for (int target = 0; target < schema->targets; target++)
        if (split->class_maps[target] && schema_target(schema, target)->shape.rank == 1)
            return target;
    return -1;
}

bool split_whole(Pool *pool, const Source *source, Split *split) {
    split->source = source;
    if (!split_empty(pool, split, split))
        return false;
    memset(split->members, 0xff, split_bytes(split));
    split->count = source->count;
    return true;
}

bool split_union(Pool *pool, const Split *first, const Split *second, Split *both) {
    if (!split_empty(pool, first, both))
        return false;
    for (int64_t word = 0; word < split_words(first); word++)
        both->members[word] = first->members[word] | second->members[word];
    both->count = first->count + second->count;
    return true;
}

void split_move(Split *from, Split *to, int64_t record) {
    uint64_t bit = (uint64_t)1 << record % 64;
    from->members[record / 64] &= ~bit;
    from->count--;
    if (!to)
        return;
    to->members[record / 64] |= bit;
    to->count++;
}

// One class. Samples without just one make a single stratum.
typedef struct {
    int64_t left, wanted;
    double claim; // to one more sample than its whole share
    int number;
} Stratum;

typedef struct {
    Split *from, *to;
    Stratum *strata;
    int field;          // with the classes
    const int32_t *map; // from them to strata; NULL where there is one
    int unlabelled;     // the stratum of those without a class
    uint64_t key;
    bool choosing; // otherwise counting
} Draw;

// Taking each member with probability wanted / left gives exactly `wanted`, all subsets equally likely.
static bool visit(void *context, const Piece *piece) {
    Draw *draw = context;
    for (int64_t record = piece->records.begin; record < piece->records.end; record++) {
        if (!split_has(draw->from, record))
            continue;
        const int32_t *classes = piece->fields[draw->field];
        const int class = draw->map ? model_class(draw->map, classes[record - piece->records.begin]) : 0;
        Stratum *stratum = &draw->strata[class < 0 ? draw->unlabelled : class];
        if (!draw->choosing) {
            stratum->left++;
        } else if (random_below(draw->key, (uint64_t)record, stratum->left--) < stratum->wanted) {
            stratum->wanted--;
            split_move(draw->from, draw->to, record);
        }
    }
    return true;
}

static int by_number(const void *a, const void *b) {
    return ((const Stratum *)a)->number - ((const Stratum *)b)->number;
}

static int by_claim(const void *a, const void *b) {
    double first = ((const Stratum *)a)->claim, second = ((const Stratum *)b)->claim;
    return first != second ? (first < second ? 1 : -1) : by_number(a, b);
}

// Whole shares first. What is left over goes to classes that have none, then to the largest remainders,
// and last to those that it would empty, if `spares`.
static void share_out(Stratum *strata, int count, int64_t members, int64_t wanted, bool spares) {
    int64_t left_over = wanted;
    for (int i = 0; i < count; i++) {
        Stratum *stratum = &strata[i];
        double share = (double)stratum->left * (double)wanted / (double)members;
        stratum->number = i;
        stratum->wanted = (int64_t)share;
        stratum->claim = spares && stratum->wanted + 1 >= stratum->left
                             ? -1
                             : share - (double)stratum->wanted + !stratum->wanted;
        left_over -= stratum->wanted;
    }
    qsort(strata, (size_t)count, sizeof *strata, by_claim);
    for (int64_t kept = spares; left_over > 0 && kept >= 0; kept--)
        for (int i = 0; left_over > 0 && i < count; i++)
            if (strata[i].wanted + kept < strata[i].left) {
                strata[i].wanted++;
                left_over--;
            }
    qsort(strata, (size_t)count, sizeof *strata, by_number);
}

static bool draw_members(Split *from, Split *to, int64_t count, uint64_t key, bool spares) {
    const Schema *schema = &from->source->schema;
    const int target = split_strata_target(from);
    Draw draw = {.from = from, .to = to, .key = key};
    if (target >= 0) {
        draw.field = schema->inputs + target;
        draw.map = from->class_maps[target];
    }
    int strata = 1;
    for (int i = 0; draw.map && i < schema->fields[draw.field].codec.names.count; i++)
        strata = (int)max64(strata, draw.map[i] + 1);
    draw.unlabelled = strata++;
    Pool pool = {0};
    const FieldSet parts = draw.map ? only_field(draw.field) : 0;
    draw.strata = POOL_NEW(&pool, Stratum, strata);
    bool ok = draw.strata && scan_source(from->source, parts, visit, &draw);
    if (ok) {
        share_out(draw.strata, strata, from->count, count, spares);
        draw.choosing = true;
        ok = scan_source(from->source, parts, visit, &draw);
    }
    pool_free(&pool);
    return ok;
}

bool split_keep(Split *split, int64_t count, uint64_t key) {
    Pool pool = {0};
    Split kept;
    bool ok = split_empty(&pool, split, &kept) && draw_members(split, &kept, count, key, false);
    if (ok) {
        memcpy(split->members, kept.members, split_bytes(split));
        split->count = kept.count;
    }
    pool_free(&pool);
    return ok;
}

bool split_off(Pool *pool, Split *split, int64_t count, uint64_t key, Split *part) {
    return split_empty(pool, split, part) && draw_members(split, part, count, key, true);
}

bool split_off_last(Pool *pool, Split *split, int64_t count, Split *part) {
    if (!split_empty(pool, split, part))
        return false;
    for (int64_t record = split->source->count - 1; part->count < count; record--)
        if (split_has(split, record))
            split_move(split, part, record);
    return true;
}
