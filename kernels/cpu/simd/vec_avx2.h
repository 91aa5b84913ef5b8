// Part of vec.h.
#pragma once

// A count and a branch, because masked stores are very slow on AMD processors.
typedef int Lanes;

SPECIALISED Lanes first_lanes(int64_t count) {
    return (Lanes)min64(count, LANES);
}

SPECIALISED Vec load_some(const float *from, Lanes lanes) {
    if (__builtin_expect(lanes == LANES, 1))
        return load(from);
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < lanes));
}

SPECIALISED void store_some(float *to, Vec value, Lanes lanes) {
    if (__builtin_expect(lanes == LANES, 1))
        store(to, value);
    else
        _mm256_maskstore_ps(to, (__m256i)(lane_numbers() < lanes), value);
}

SPECIALISED Vec if_greater(Vec a, Vec b, Vec then, Vec otherwise) {
    return _mm256_blendv_ps(otherwise, then, (Vec)(a > b));
}

SPECIALISED Vec if_equal(IntVec a, IntVec b, Vec then, Vec otherwise) {
    return _mm256_blendv_ps(otherwise, then, (Vec)(a == b));
}

SPECIALISED Vec pick_lanes(Vec values, IntVec indices) {
    return _mm256_permutevar8x32_ps(values, (__m256i)indices);
}

SPECIALISED Vec larger(Vec a, Vec b) {
    return _mm256_max_ps(a, b);
}

SPECIALISED Vec smaller(Vec a, Vec b) {
    return _mm256_min_ps(a, b);
}

SPECIALISED Vec square_root(Vec value) {
    return _mm256_sqrt_ps(value);
}

SPECIALISED float sum_lanes(Vec value) {
    value += _mm256_permute2f128_ps(value, value, 1);
    value += _mm256_permute_ps(value, 0x4e);
    return value[0] + value[1];
}

SPECIALISED float max_lanes(Vec value) {
    value = larger(value, _mm256_permute2f128_ps(value, value, 1));
    value = larger(value, _mm256_permute_ps(value, 0x4e));
    return larger(value, _mm256_permute_ps(value, 0xb1))[0];
}

// Transposes the four 4x4 quarters where they are, then swaps two of them.
SPECIALISED void transpose_square(Vec rows[LANES]) {
    Vec pairs[LANES], quads[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLLED
    for (int i = 0; i < LANES; i += 2) {
        int first = i / 4 * 4 + i / 2 % 2;
        quads[i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
    }
    UNROLLED
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

SPECIALISED IntVec load_from_bytes(const uint8_t *from, int64_t count) {
    int64_t bytes = 0;
    if (count >= LANES)
        memcpy(&bytes, from, LANES);
    for (int lane = 0; count < LANES && lane < count; lane++)
        bytes |= (int64_t)from[lane] << 8 * lane;
    return (IntVec)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes));
}

SPECIALISED void store_as_bytes(uint8_t *to, IntVec values, int64_t count) {
    __m128i shorts = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)values),
                                      _mm256_extracti128_si256((__m256i)values, 1));
    int64_t bytes = _mm_cvtsi128_si64(_mm_packus_epi16(shorts, shorts));
    if (count >= LANES)
        memcpy(to, &bytes, LANES);
    for (int lane = 0; count < LANES && lane < count; lane++)
        to[lane] = (uint8_t)(bytes >> 8 * lane);
}
