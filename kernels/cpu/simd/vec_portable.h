// Part of vec.h.
#pragma once

typedef int Lanes;

SPECIALISED Lanes first_lanes(int64_t count) {
    return (Lanes)min64(count, LANES);
}

static inline Vec load_some(const float *from, Lanes lanes) {
    Vec value = {0};
    if (lanes == LANES)
        return load(from);
    memcpy(&value, from, (size_t)lanes * sizeof *from);
    return value;
}

static inline void store_some(float *to, Vec value, Lanes lanes) {
    if (lanes == LANES)
        store(to, value);
    else
        memcpy(to, &value, (size_t)lanes * sizeof *to);
}

SPECIALISED Vec blend(IntVec mask, Vec then, Vec otherwise) {
    return (Vec)((mask & (IntVec)then) | (~mask & (IntVec)otherwise));
}

SPECIALISED Vec if_greater(Vec a, Vec b, Vec then, Vec otherwise) {
    return blend(a > b, then, otherwise);
}

SPECIALISED Vec if_equal(IntVec a, IntVec b, Vec then, Vec otherwise) {
    return blend(a == b, then, otherwise);
}

SPECIALISED Vec pick_lanes(Vec values, IntVec indices) {
    return (Vec){values[indices[0]], values[indices[1]], values[indices[2]], values[indices[3]]};
}

SPECIALISED Vec larger(Vec a, Vec b) {
    return blend(a > b, a, b);
}

SPECIALISED Vec smaller(Vec a, Vec b) {
    return blend(a < b, a, b);
}

SPECIALISED Vec square_root(Vec value) {
    return (Vec){sqrtf(value[0]), sqrtf(value[1]), sqrtf(value[2]), sqrtf(value[3])};
}

SPECIALISED float sum_lanes(Vec value) {
    return (value[0] + value[2]) + (value[1] + value[3]);
}

SPECIALISED float max_lanes(Vec value) {
    value = larger(value, (Vec){value[2], value[3], value[0], value[1]});
    return value[0] > value[1] ? value[0] : value[1];
}

SPECIALISED void transpose_square(Vec rows[LANES]) {
    Vec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        rows[i] = (Vec){a[i], b[i], c[i], d[i]};
}

SPECIALISED IntVec load_from_bytes(const uint8_t *from, int64_t count) {
    IntVec values = {0};
    for (int lane = 0; lane < LANES; lane++)
        values[lane] = lane < count ? from[lane] : 0;
    return values;
}

SPECIALISED void store_as_bytes(uint8_t *to, IntVec values, int64_t count) {
    for (int lane = 0; lane < LANES && lane < count; lane++)
        to[lane] = (uint8_t)values[lane];
}
