// Groups are hashed into a fixed number of buckets, so memory does not grow with them. Two groups that share
// a bucket merely land on the same side.
#include "datasets/dataset/groups.h"

#include <math.h>
#include <stdlib.h>

#include "core/base/random.h"
#include "datasets/common/scan.h"
#include "datasets/dataset/split.h"

enum { BUCKETS = 1 << 16 };

typedef struct {
    int64_t rows;
    int64_t order; // in which it is dealt: the class of its first row, or how late its last row is
    int number, part;
} Bucket;

typedef struct {
    Split *split, *part;
    GroupDraw draw;
    int target; // with the classes, or -1
    Bucket *buckets;
    bool is_dealt; // so the rows are moved, and no longer counted
} Dealing;

static void count_row(const Dealing *dealing, const Piece *piece, int64_t record, Bucket *bucket) {
    const Split *split = dealing->split;
    if (dealing->draw.from_end) {
        bucket->order = -record;
    } else if (!bucket->rows && dealing->target >= 0) {
        const int32_t *classes = piece->fields[split->source->schema.inputs + dealing->target];
        bucket->order =
            model_class(split->class_maps[dealing->target], classes[record - piece->records.begin]);
    }
    bucket->rows++;
}

static bool visit(void *context, const Piece *piece) {
    const Dealing *dealing = context;
    const Source *source = dealing->split->source;
    const Range records = piece->records;
    Pool pool = {0};
    uint32_t *groups = POOL_NEW(&pool, uint32_t, records.end - records.begin);
    const bool ok = groups && source->read_groups(source, records, groups);
    for (int64_t record = records.begin; ok && record < records.end; record++) {
        Bucket *bucket =
            &dealing->buckets[random_below(dealing->draw.key, groups[record - records.begin], BUCKETS)];
        if (!split_has(dealing->split, record))
            continue;
        if (!dealing->is_dealt)
            count_row(dealing, piece, record, bucket);
        else if (bucket->part == dealing->draw.taken)
            split_move(dealing->split, dealing->part, record);
    }
    pool_free(&pool);
    return ok;
}

static int by_order(const void *a, const void *b) {
    const Bucket *first = a, *second = b;
    return first->order != second->order ? (first->order > second->order ? 1 : -1)
                                         : first->number - second->number;
}

// The part that lags furthest behind its share. Going class by class, that also stratifies. Folds
// have equal shares to the last bit, so they are dealt alike whichever is taken.
static int neediest_part(GroupDraw draw, const int64_t *rows, int64_t more, bool must_be_empty) {
    int best = -1;
    double least = INFINITY;
    for (int part = 0; part < draw.parts; part++) {
        const double share = draw.parts > 2       ? 1
                             : part == draw.taken ? draw.share
                                                  : 1 - draw.share,
                     fill = ((double)rows[part] + (double)more / 2) / share;
        if (fill < least && !(must_be_empty && rows[part])) {
            least = fill;
            best = part;
        }
    }
    return best;
}

static bool deal(Pool *pool, const Dealing *dealing) {
    const GroupDraw draw = dealing->draw;
    Bucket *filled = POOL_NEW(pool, Bucket, BUCKETS);
    int64_t *rows = POOL_NEW(pool, int64_t, draw.parts);
    int count = 0;
    if (!filled || !rows)
        return false;
    for (int number = 0; number < BUCKETS; number++) {
        dealing->buckets[number].number = number;
        if (dealing->buckets[number].rows)
            filled[count++] = dealing->buckets[number];
    }
    if (count < draw.parts)
        return refuse("%s has only %d group%s, and %s needs %d", dealing->split->source->name, count,
                      plural(count), draw.parts > 2 ? "one in each fold" : "one on each side", draw.parts);
    qsort(filled, (size_t)count, sizeof *filled, by_order);
    const double wanted = draw.share * (double)dealing->split->count;
    for (int i = 0, empty = draw.parts; i < count; i++) {
        const int64_t more = filled[i].rows;
        const bool joins_end = i == 0 || (!rows[!draw.taken] && i < count - 1 &&
                                          (double)rows[draw.taken] + (double)more / 2 < wanted);
        const int part = !draw.from_end ? neediest_part(draw, rows, more, count - i == empty)
                         : joins_end    ? draw.taken
                                        : !draw.taken;
        empty -= !rows[part];
        rows[part] += more;
        dealing->buckets[filled[i].number].part = part;
    }
    return true;
}

bool groups_split_off(Pool *pool, Split *split, GroupDraw draw, Split *part) {
    const Source *source = split->source;
    Pool scratch = {0};
    Dealing dealing = {.split = split,
                       .part = part,
                       .draw = draw,
                       .target = split_strata_target(split),
                       .buckets = POOL_NEW(&scratch, Bucket, BUCKETS)};
    const FieldSet classes = dealing.target < 0 ? 0 : only_field(source->schema.inputs + dealing.target);
    bool ok = dealing.buckets && split_empty(pool, split, part) &&
              scan_source(source, classes, visit, &dealing) && deal(&scratch, &dealing);
    dealing.is_dealt = true;
    ok = ok && scan_source(source, 0, visit, &dealing);
    pool_free(&scratch);
    return ok;
}
