// The `data` section of a config, typed.
#pragma once

#include "datasets/dataset/follow.h"
#include "datasets/dataset/series.h"
#include "datasets/published/bundle.h"

typedef struct {
    enum { VAL_NONE, VAL_FRACTION, VAL_LAST, VAL_PLACE, VAL_TEST } kind;
    double fraction;
    int most; // samples; 0 for no limit
    DataPlace place;
} ValSettings;

typedef struct {
    enum { NORMALIZE_AUTO, NORMALIZE_NONE, NORMALIZE_GIVEN, NORMALIZE_ROBUST } kind;
    Normalisation given; // one value stands for every channel
} NormalizeSettings;

typedef struct {
    const DataType *type;
    const Node *node; // the section, for errors
    BundleUse source;
    DataPlace train, test;
    bool has_test;
    ValSettings val;
    int64_t seed;      // of the splits; -1 for the run's
    const Node *group; // a list of columns; may be NULL
    SeriesSettings series;
    FollowSettings follow;
    int limit; // 0 is all
    bool shuffle, drop_last;
    NormalizeSettings normalize;
    Augmentation augment;
    enum { ON_ERROR_STOP, ON_ERROR_SKIP } on_error;
    Node *val_node, *test_node;
    Node *classes; // a number, a list, or a map from targets to those; may be NULL
} DataSettings;

// Whether validation takes a share of the training files.
static inline bool val_is_share(const DataSettings *settings) {
    return settings->val.kind == VAL_FRACTION || settings->val.kind == VAL_LAST;
}

// Whether it has files of its own.
static inline bool val_is_separate(const DataSettings *settings) {
    return settings->val.kind == VAL_PLACE || settings->val.kind == VAL_TEST;
}

// A series or a corpus is split by position, and never at random.
static inline bool samples_keep_order(const DataSettings *settings) {
    return settings->series.window || settings->type->places == PER_TOKEN;
}

// The keys that every type takes.
extern const Option data_options[];

// Completes `node`, as options_read does.
bool data_settings_read(Node *node, DataSettings *settings);
