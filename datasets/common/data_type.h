// A kind of data: its own config keys, and how to open its files as a Source.
// Declaring a `const DataType` under datasets/ is all it takes to add one.
#pragma once

#include "core/config/option.h"
#include "core/data/source.h"
#include "datasets/cache/text_file.h"
#include "datasets/common/picture.h"
#include "datasets/common/queries.h"

// Where one lot of samples is.
typedef struct {
    const char *path;        // NULL for a published set's usual folder
    const Node *input_paths; // where `path` was given as a map from inputs to files; otherwise NULL
    const Node *section;     // that gives it; NULL for data that a command's operand names
    void *options;           // the type's own
    bool official_test;
} DataPlace;

// How a table's columns become inputs.
typedef struct {
    bool are_embedded; // by a column_embedding, which takes a category's number and tells a missing number
                       // apart
    bool is_robust;    // they are scaled by their quartiles
} FeatureRules;

typedef struct {
    DataPlace place;
    const Node *section; // all of `data`, for errors
    const TargetRequests *targets;
    Names classes[MOST_TARGETS]; // of each target, where the model or the config has fixed them
    bool shapes_only;            // inputs will not be read, so nothing need be downloaded or decoded
    bool is_training;            // these are the files that the training split comes from
    bool is_transient;           // they are read once, and then never again
    bool keeps_whole;            // find_whole will be called
    bool keeps_columns;          // a table's other columns are an input beside its text
    FeatureRules features;
    const Schema *known;          // the model's, once there is one
    const SeriesSettings *series; // NULL unless the rows make one
    const Node *group;            // the columns whose groups the splits will need; may be NULL
    const Columns *former;   // of a table that release 0.1.0 trained the model or its weights on; may be NULL
    bool is_former;          // the run is from that release too, so tables are read by its rules
    const Schema *resumed;   // that of the run that is being resumed, or NULL
    const Schema *inherited; // that of the weights which training starts from; may be NULL
    Problems *problems;
    int threads; // for decoding
} SourceRequest;

static inline Encoding encoding_at(const DataPlace *place, Encoding given) {
    return (Encoding){given.name, given.is_certain || place->section};
}

// Whether a data section's path is a folder of archives.
static inline bool is_followed(const Node *section) {
    const Node *follow = node_get(section, "follow");
    return node_is_given(follow) && !node_is_off(follow);
}

// What has a target of its own.
typedef enum { PER_SAMPLE, PER_PIXEL, PER_TOKEN, PER_BOX } TargetPlaces;

typedef struct DataType DataType;
struct DataType {
    const char *word, *help;
    const Option *options; // may be NULL
    size_t options_size;
    Source *(*open)(Pool *pool, const DataType *type, const SourceRequest *request);
    const struct Published *published; // NULL for users' own files
    const Option *place_options;       // the keys that `val` and `test` may set for their own files
    const QueryReader *queries;
    TargetPlaces places;
    bool names_targets; // otherwise it has just one, which is a class
    bool names_inputs;  // `path` may be a map
    bool takes_tokens;
    bool reads_photos; // its options start with PhotoSettings
    bool has_columns;  // it reads a table
    bool has_rows;     // which `window` can make a series of
    bool can_follow;   // it reads .npz files

    // What the type becomes when its section has this key. May be NULL.
    const char *variant_key;
    const DataType *variant;

    // For a source whose inputs depend on its training split: fills in their shapes and codecs, and the
    // table. Until then only its targets can be read. May be NULL.
    bool (*fit)(Pool *pool, Source *source, const Split *train, const Schema *inherited, Schema *fitted);

    // What its training source gets as Source's, where that is cropped. May be NULL.
    WholeImage (*find_whole)(const Source *source, int64_t record);
};

// Every data type, from a list that the Makefile generates. It ends with NULL.
extern const DataType *const data_types[];

// Refuses a source with no samples, naming the first that was left out.
static inline bool check_has_samples(const Source *source, const Problems *problems) {
    return source->count > 0 ||
           (problems->count ? refuse("%s has no sample that can be used; the first problem is %s",
                                     source->name, problems->messages[0])
                            : refuse("%s holds no samples", source->name));
}
