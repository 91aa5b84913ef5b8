// `data.follow`: a folder that gains .npz files, as a Source of the newest samples and their Inflow.
#pragma once

#include <stdatomic.h>

#include "core/data/inflow.h"
#include "datasets/common/data_type.h"

typedef struct {
    int keep; // 0 where the data is not followed
    double reuse;
} FollowSettings;

extern const Option follow_options[];

// How a run starts to follow. A zeroed one takes what is there, and refuses an empty folder.
typedef struct {
    const atomic_int *stop;  // with this, it waits for a first file until that is set
    int64_t arrived, latest; // those of the Inflow, where a run is resumed
    int64_t drawn;           // by that run
    const char *files;       // in and out: those that it starts with, which rank 0 chooses for all
} FollowStart;

Source *follow_open(Pool *pool, const DataType *type, const SourceRequest *request, FollowSettings settings,
                    FollowStart *start, Inflow **inflow);
