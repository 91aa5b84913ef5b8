// Applies the map of a deferred norm (see core/ops/deferred_norm.h) to values in registers.
#pragma once

#include "core/ops/deferred_norm.h"
#include "kernels/cpu/simd/epilogue.h"

// Of one vector of channels.
typedef struct {
    Vec factor, offset, floor;
} NormMap;

// Without a map, the result is of no use.
SPECIALISED NormMap norm_map_at(const float *map, int64_t channels, int64_t first) {
    const Lanes lanes = first_lanes(channels - first);
    return map ? (NormMap){load_some(map + MAP_FACTOR * channels + first, lanes),
                           load_some(map + MAP_OFFSET * channels + first, lanes),
                           load_some(map + MAP_FLOOR * channels + first, lanes)}
               : (NormMap){splat(0), splat(0), splat(0)};
}

SPECIALISED Vec normalised(NormMap map, Vec x) {
    return larger(map.floor, x * map.factor + map.offset);
}

// epilogue_store for a ReLU's gradient, where the gate is the norm's x.
SPECIALISED void epilogue_store_mapped(Epilogue epilogue, NormMap map, int64_t at, Vec value, Lanes lanes) {
    if (epilogue.addend)
        value += load_some(epilogue.addend + at, lanes);
    const Vec gate = load_some(epilogue.gate + at, lanes) * map.factor + map.offset;
    store_some(epilogue.out + at, if_greater(gate, splat(0), value, splat(0)), lanes);
}
