// What training needs of data. datasets/ provides it, and nothing here knows a file format.
#pragma once

#include "core/base/file.h"
#include "core/config/node.h"
#include "core/data/augmentation.h"
#include "core/data/inflow.h"
#include "core/data/schema.h"

typedef enum {
    TARGET_CLASS,  // one class, or a fraction for each, which add up to 1
    TARGET_LABELS, // any number of labels
    TARGET_NUMBERS,
    TARGET_BOXES, // around objects, each with a class
} TargetKind;

// How a loss wants a target read.
typedef struct {
    Names names;     // the array, or the columns; none for the data's only target
    bool is_implied; // its name is only that of its output
    TargetKind kind;
    bool is_standardised, may_be_missing, needs_shares;
    const Node *node; // for errors
} TargetRequest;

// One for each target field, in their order.
typedef struct {
    TargetRequest items[MOST_TARGETS];
    int count;
} TargetRequests;

static inline const char *request_name(const TargetRequest *request) {
    return request->names.count ? request->names.names[0] : SOLE_TARGET;
}

// Whether it will take the data's only target, whatever that is called.
static inline bool takes_sole_target(const TargetRequests *requests) {
    return !requests->items->names.count || (requests->items->is_implied && requests->count == 1);
}

// Rows that follow one another in one series, as places in a Timeline.
typedef struct {
    Range places;
    int64_t group;
} Stretch;

// The rows of a series in order, group by group.
typedef struct {
    const int64_t *records; // by place; NULL where they are in order
    const Stretch *stretches;
    int64_t stretch_count;
} Timeline;

static inline int64_t timeline_record(const Timeline *timeline, int64_t place) {
    return timeline && timeline->records ? timeline->records[place] : place;
}

// A photo before its centre was cropped, as bytes with its channels side by side. Along one axis at least, it
// is no more than WHOLE_DETAIL times as long as that centre.
typedef struct {
    const InputFile *file;
    int64_t offset;
    int size[2]; // [H, W]
} WholeImage;

#define WHOLE_DETAIL 1.25

// How users know a sample.
typedef struct {
    const char *input; // its photo's path, its id, or its number from 1
    // Of a photo:
    const char *place; // its path in its folder
    const char *mask;  // the path of that, where it has one
    int width, height;
} SampleName;

// Numbered records on disk. It lives in the pool that it was opened with.
typedef struct Source Source;
struct Source {
    const char *name; // for messages
    int64_t count;
    Schema schema;
    const Names *published_classes; // all of a known set's, in their official order; otherwise NULL

    // `to` has a place for each field, any of which may be NULL. Safe to call from several threads at once.
    bool (*read)(const Source *source, Range records, void *const *to);
    void (*close)(Source *source);

    // NULL where records go by their numbers. Only one thread may call it.
    bool (*name_record)(const Source *source, int64_t record, Pool *pool, SampleName *name);

    // A hash for each record, which is the same within a group. NULL without groups.
    bool (*read_groups)(const Source *source, Range records, uint32_t *groups);

    // For random crops. NULL where none are taken, or where they are of the image that `read` gives.
    WholeImage (*find_whole)(const Source *source, int64_t record);

    // For a source that was checked as it went into the cache; otherwise zeros.
    uint64_t digest, state; // of its samples, and of the files that they came from
    int64_t prepared_bytes;

    // The digest that release 0.1.0 gave it. NULL where that is the same.
    bool (*former_digest)(const Source *source, uint64_t *digest);

    const Timeline *timeline; // NULL where its records are one unbroken series, or none
    bool is_streamed;         // each record goes on from the one before, and LSTMs carry their state along
    bool is_replay; // its records change as an Inflow brings more, and training draws any of them at random
};

static inline bool source_name(const Source *source, int64_t record, Pool *pool, SampleName *name) {
    if (source->name_record)
        return source->name_record(source, record, pool, name);
    *name = (SampleName){pool_format(pool, "%lld", (long long)record + 1)};
    return name->input != NULL;
}

// moved[i] = the place in to[i] that lies `records` further on.
static inline void fields_advance(const Schema *schema, void *const *to, int64_t records, void **moved) {
    for (int i = 0; i < schema_count(schema); i++)
        moved[i] = to[i] ? (char *)to[i] + records * field_bytes(&schema->fields[i]) : NULL;
}

// Some of a source's records.
typedef struct {
    const Source *source;
    int64_t count;
    uint64_t *members; // one bit for each record
    bool is_cropped;   // at random, for which records are read one by one

    // For each target: from the source's classes to the model's. NULL where it has no classes of its own.
    const int32_t *class_maps[MOST_TARGETS];
} Split;

// A negative class is none, before the map or after it.
static inline int32_t model_class(const int32_t *map, int32_t own) {
    return own < 0 || !map ? own : map[own];
}

// The size of its `members`.
static inline int64_t split_words(const Split *split) {
    return divide_up(split->source->count, 64);
}

static inline size_t split_bytes(const Split *split) {
    return (size_t)split_words(split) * sizeof *split->members;
}

static inline bool split_has(const Split *split, int64_t record) {
    return split->members[record / 64] >> record % 64 & 1;
}

// Its first member; for a split of contiguous records, that and the count say all.
static inline int64_t split_first(const Split *split) {
    int64_t word = 0;
    while (!split->members[word])
        word++;
    return 64 * word + __builtin_ctzll(split->members[word]);
}

typedef struct {
    Split train, val, test; // a count of 0 where absent
    Schema schema;          // the model's
    Augmentation augmentation;
    bool shuffle, drop_last;
    bool has_streams;     // its sources are streamed
    uint64_t fingerprint; // of the training and validation data, less any that is followed
    Inflow *inflow;       // NULL unless the training data is followed
} Dataset;
