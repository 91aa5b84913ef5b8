#include "datasets/dataset/follow.h"

#include <math.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/base/notice.h"
#include "core/base/text_buffer.h"
#include "datasets/arrays/array_file.h"
#include "datasets/common/names.h"
#include "datasets/dataset/classes.h"
#include "datasets/dataset/split.h"
#include "datasets/dataset/survey.h"
#include "datasets/live/arrivals.h"
#include "datasets/live/replay.h"

const Option follow_options[] = {
    {OPTION(FollowSettings, keep, read_int), NULL, "training draws from this many of the newest samples",
     .required = true, .min = 1},
    {OPTION(FollowSettings, reuse, read_real), "8", "it waits once it has drawn this many for each that came",
     .above_min = true, .max = 1e9},
    {0},
};

enum { MOST_UNFINISHED = 256 };

// A file that could not be opened as an archive. It comes again if it is written to, and is named if not.
typedef struct {
    char name[NAME_MAX + 1];
    uint64_t identity;
    double since; // 0 for a free place
} Unfinished;

typedef struct {
    Replay replay;
    Inflow inflow;
    Pool *pool;
    const DataType *type;
    SourceRequest request;
    Arrivals arrivals;
    bool is_starting;
    bool is_quiet;                   // another rank names the problems
    NameIndex classes[MOST_TARGETS]; // while starting, those that the config leaves open grow
    Unfinished unfinished[MOST_UNFINISHED];
    int next_unfinished;
    Error first_problem; // of those files that were bad while it started
    int bad_files;
} Follower;

static Follower *follower_of(Inflow *inflow) {
    return (Follower *)(void *)((char *)inflow - offsetof(Follower, inflow));
}

// The first good file gives the fields.
static bool adopt_fields(Follower *follower, const Schema *first) {
    Schema *schema = &follower->replay.source.schema;
    *schema = *first;
    for (Field *field = schema->fields; field < schema->fields + schema_count(schema); field++) {
        field->origin = follower->inflow.folder;
        field->codec.names = (Names){0};
        if (field->name && !(field->name = pool_text(follower->pool, field->name)))
            return false;
    }
    return replay_open(follower->pool, &follower->replay, follower->inflow.keep);
}

static bool check_fields(const Schema *earlier, const Source *file) {
    for (const Field *own = file->schema.fields, *other = earlier->fields;
         own < file->schema.fields + min64(file->schema.inputs, earlier->inputs); own++, other++)
        if (own->dtype != other->dtype || own->planar != other->planar)
            return refuse("%s has %s; save all files alike", own->origin,
                          own->planar != other->planar ? "its axes in another order than the earlier files"
                          : own->dtype == DTYPE_U8
                              ? "bytes, which stand for 0 to 1, but the earlier files have other numbers"
                              : "other numbers, but the earlier files have bytes, which stand for 0 to 1");
    return check_source_fits(earlier, file);
}

static bool map_classes(Follower *follower, Pool *pool, Split *file, int target) {
    const Field *own = schema_target(&file->source->schema, target);
    const bool is_fixed = follower->request.classes[target].count > 0;
    NameIndex *classes = &follower->classes[target];
    for (int i = 0;
         follower->is_starting && !is_fixed && own->dtype == DTYPE_I32 && i < own->codec.names.count; i++) {
        const char *name = own->codec.names.names[i];
        if (*name && name_index_find(classes, name) < 0 &&
            (!(name = pool_text(follower->pool, name)) || !name_index_add(classes, name)))
            return false;
    }
    const Names *names = is_fixed ? &follower->request.classes[target] : &classes->list;
    if (own->dtype == DTYPE_I32)
        follower->replay.source.schema.fields[file->source->schema.inputs + target].codec.names = *names;
    return classes_map(pool, file, target, names, "data.classes");
}

static bool take_samples(Follower *follower, Pool *pool, const Source *file, Problems *problems,
                         int64_t *count) {
    Replay *replay = &follower->replay;
    const Schema *earlier = replay->capacity ? &replay->source.schema : follower->request.resumed;
    Split samples = {0};
    Hash unused;
    hash_start(&unused);
    if ((earlier && !check_fields(earlier, file)) || !split_whole(pool, file, &samples) ||
        !survey(&samples, follower->request.targets, problems, &unused) ||
        (!replay->capacity && !adopt_fields(follower, &file->schema)))
        return false;
    for (int target = 0; target < file->schema.targets; target++)
        if (!map_classes(follower, pool, &samples, target))
            return false;
    if (!follower->is_quiet)
        problems_note(problems, file->name, samples.count);
    *count = samples.count;
    return replay_add(replay, &samples, follower->is_starting);
}

static bool take_file(Follower *follower, const char *name, int64_t *count) {
    Pool pool = {0};
    Problems problems = {.pool = &pool,
                         .skips = follower->request.problems->skips,
                         .advice = ". To keep the file's other samples, set data.on_error=skip"};
    SourceRequest request = follower->request;
    request.place.path = pool_format(&pool, "%s/%s", follower->inflow.folder, name);
    request.problems = &problems;
    Source *file = request.place.path ? follower->type->open(&pool, follower->type, &request) : NULL;
    const bool ok = file && take_samples(follower, &pool, file, &problems, count);
    if (file)
        file->close(file);
    pool_free(&pool);
    return ok;
}

static void name_unfinished(Follower *follower) {
    const double patience = 3;
    for (Unfinished *file = follower->unfinished; file < follower->unfinished + MOST_UNFINISHED; file++) {
        if (!file->since || clock_seconds() < file->since + patience)
            continue;
        Arrival now = {.name = file->name};
        if (arrival_describe(follower->inflow.folder, &now) && now.identity == file->identity)
            note("left out: %s/%s is cut short, damaged, or not an archive as numpy.savez writes. It will be "
                 "tried again if it changes",
                 follower->inflow.folder, file->name);
        file->since = 0;
    }
}

// A file that is bad costs only itself. `*count` is then 0.
static bool try_file(Follower *follower, const Arrival *arrival, FILE *taken, int64_t *count) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", follower->inflow.folder, arrival->name);
    // In this order, or a file that is finished in between would be taken now and again when it is closed.
    const bool is_whole = npz_is_whole(path);
    Arrival now = *arrival;
    *count = 0;
    if (!arrival_describe(follower->inflow.folder, &now) || now.identity != arrival->identity)
        return true; // it is gone, or will come again
    if (is_whole && take_file(follower, arrival->name, count)) {
        follower->inflow.latest = max64(follower->inflow.latest, arrival->came);
        fprintf(taken, "%s/", arrival->name);
        return true;
    }
    *count = 0;
    if (error_last()->kind != ERROR_INPUT)
        return false;
    if (!is_whole) {
        Unfinished *file = &follower->unfinished[follower->next_unfinished];
        *file = (Unfinished){.identity = arrival->identity, .since = clock_seconds()};
        snprintf(file->name, sizeof file->name, "%s", arrival->name);
        follower->next_unfinished = (follower->next_unfinished + 1) % MOST_UNFINISHED;
    } else if (follower->is_starting && !follower->bad_files++) {
        follower->first_problem = *error_last();
    } else {
        note("left out: %s", error_last()->message);
    }
    return true;
}

static const char *take_arrivals(Inflow *inflow, Pool *pool, double seconds) {
    Follower *follower = follower_of(inflow);
    ArrivalList list;
    TextBuffer taken;
    if (!arrivals_next(&follower->arrivals, pool, seconds, &list) || !text_buffer_open(&taken, pool))
        return NULL;
    bool ok = true;
    for (int64_t i = 0, count = 0; ok && i < list.count; i++) {
        ok = try_file(follower, &list.items[i], taken.stream, &count);
        inflow->arrived += count;
    }
    name_unfinished(follower);
    const char *names = text_buffer_close(&taken);
    return ok ? names : NULL;
}

static bool take_named(Inflow *inflow, const char *names) {
    follower_of(inflow)->is_quiet = true;
    for (const char *end; (end = strchr(names, '/')); names = end + 1) {
        char name[NAME_MAX + 1];
        snprintf(name, sizeof name, "%.*s", (int)(end - names), names);
        if (!take_file(follower_of(inflow), name, &(int64_t){0}))
            return false;
    }
    return true;
}

// From the newest back, until the buffer is full. A resumed run has counted all but the latest files, and
// may not draw more than a new run on the same files could.
static bool fill(Follower *follower, const ArrivalList *list, FollowStart *start) {
    enum { PATIENCE = 10 };
    Inflow *inflow = &follower->inflow;
    TextBuffer taken;
    int64_t loaded = 0, fresh = 0;
    if (!text_buffer_open(&taken, follower->pool))
        return false;
    bool ok = true;
    for (int64_t i = list->count - 1, count = 0;
         ok && i >= 0 && loaded < inflow->keep && (loaded || follower->bad_files < PATIENCE); i--) {
        ok = try_file(follower, &list->items[i], taken.stream, &count);
        loaded += count;
        fresh += list->items[i].came > start->latest ? count : 0;
    }
    inflow->arrived =
        min64(start->arrived + fresh, (int64_t)ceil((double)start->drawn / inflow->reuse) + loaded);
    start->files = text_buffer_close(&taken);
    if (ok && follower->bad_files && !loaded) // then the config is the likelier fault
        *error_last() = follower->first_problem;
    else if (ok && follower->bad_files)
        note("left out: %s", follower->first_problem.message);
    return ok && start->files && (loaded || !follower->bad_files);
}

static bool await_files(Follower *follower, FollowStart *start) {
    const double look_seconds = 0.1;
    const char *folder = follower->inflow.folder;
    Pool pool = {0};
    ArrivalList list;
    bool ok = arrivals_open(&follower->arrivals, &pool, &list) && fill(follower, &list, start);
    if (ok && !follower->replay.source.count && start->stop)
        note("waiting for the first .npz file in %s", folder);
    while (ok && !follower->replay.source.count && start->stop && !*start->stop) {
        pool_free(&pool);
        name_unfinished(follower);
        ok = arrivals_next(&follower->arrivals, &pool, look_seconds, &list) &&
             (!list.count || fill(follower, &list, start));
    }
    pool_free(&pool);
    return ok && (follower->replay.source.count || refuse("%s has no whole .npz file yet", folder));
}

static void close_follower(Source *source) {
    arrivals_close(&((Follower *)source)->arrivals);
}

Source *follow_open(Pool *pool, const DataType *type, const SourceRequest *request, FollowSettings settings,
                    FollowStart *start, Inflow **inflow) {
    Follower *follower = POOL_NEW(pool, Follower, 1);
    if (!follower)
        return NULL;
    const char *folder = request->place.path;
    follower->replay.source = (Source){.name = folder, .close = close_follower};
    follower->inflow = (Inflow){.folder = folder,
                                .keep = settings.keep,
                                .reuse = settings.reuse,
                                .latest = start->latest,
                                .take = take_arrivals,
                                .take_named = take_named};
    follower->pool = pool;
    follower->type = type;
    follower->request = *request;
    follower->request.is_transient = true;
    follower->arrivals.folder = folder;
    for (int target = 0; target < request->targets->count; target++) {
        follower->classes[target].pool = pool;
        if (request->resumed && target < request->resumed->targets)
            follower->request.classes[target] = field_classes(schema_target(request->resumed, target));
    }
    follower->is_starting = true;
    const bool ok = start->files ? take_named(&follower->inflow, start->files) : await_files(follower, start);
    follower->is_starting = false;
    *inflow = &follower->inflow;
    if (!ok)
        close_follower(&follower->replay.source);
    return ok ? &follower->replay.source : NULL;
}
