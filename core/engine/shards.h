// Which part of the model's state a rank keeps. Each parameter's room is cut into a share for each rank. A
// storage is either whole, or holds only this rank's shares, side by side. Either way, a rank updates only
// its own share, so that is where the true values are.
#pragma once

#include "core/layers/model.h"

typedef enum { SHARD_OFF, SHARD_OPTIMIZER, SHARD_ALL } Sharding;

static const char *const sharding_names[] = {"off", "optimizer", "all", NULL};

typedef struct {
    Sharding mode; // off for a rank on its own
    int rank, count;
} Shards;

static inline bool is_sharded(Shards shards, Storage storage) {
    return shards.mode && ((storage >= STORAGE_PARAMETERS && storage <= STORAGE_HALF_GRADIENTS) ||
                           storage == STORAGE_AVERAGE_PARAMETERS);
}

static inline bool holds_only_shares(Shards shards, Storage storage) {
    return is_sharded(shards, storage) &&
           (shards.mode == SHARD_ALL || storage == STORAGE_FIRST_MOMENT || storage == STORAGE_SECOND_MOMENT);
}

// Among the values of a whole storage.
static inline Range parameter_room(const Parameter *parameter) {
    const int64_t begin = parameter->tensor->offset / (int64_t)sizeof(float);
    return (Range){begin, begin + parameter->room};
}

// Where this rank's share of a room lies in the storage. Without shards, that is all of it.
static inline Range own_share(Shards shards, Storage storage, Range room) {
    if (holds_only_shares(shards, storage))
        return (Range){room.begin / shards.count, room.end / shards.count};
    const int64_t share = (room.end - room.begin) / (shards.mode ? shards.count : 1),
                  begin = room.begin + (shards.mode ? shards.rank * share : 0);
    return (Range){begin, begin + share};
}
