// Part of vec.h.
#pragma once

typedef __mmask16 Lanes;

SPECIALISED Lanes first_lanes(int64_t count) {
    return count >= LANES ? 0xffff : (Lanes)((1U << count) - 1);
}

SPECIALISED Vec load_some(const float *from, Lanes lanes) {
    return _mm512_maskz_loadu_ps(lanes, from);
}

SPECIALISED void store_some(float *to, Vec value, Lanes lanes) {
    _mm512_mask_storeu_ps(to, lanes, value);
}

SPECIALISED Vec if_greater(Vec a, Vec b, Vec then, Vec otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_GT_OQ), otherwise, then);
}

SPECIALISED Vec if_equal(IntVec a, IntVec b, Vec then, Vec otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmpeq_epi32_mask((__m512i)a, (__m512i)b), otherwise, then);
}

SPECIALISED Vec pick_lanes(Vec values, IntVec indices) {
    return _mm512_permutexvar_ps((__m512i)indices, values);
}

SPECIALISED Vec larger(Vec a, Vec b) {
    return _mm512_max_ps(a, b);
}

SPECIALISED Vec smaller(Vec a, Vec b) {
    return _mm512_min_ps(a, b);
}

SPECIALISED Vec square_root(Vec value) {
    return _mm512_sqrt_ps(value);
}

SPECIALISED float sum_lanes(Vec value) {
    return _mm512_reduce_add_ps(value);
}

SPECIALISED float max_lanes(Vec value) {
    return _mm512_reduce_max_ps(value);
}

// Four perfect shuffles of the rows are a transposition.
SPECIALISED void transpose_square(Vec rows[LANES]) {
    IntVec low = lane_numbers() / 2 + (lane_numbers() & 1) * LANES, high = low + LANES / 2;
    UNROLLED
    for (int round = 0; round < 4; round++) {
        Vec mixed[LANES];
        UNROLLED
        for (int i = 0; i < LANES; i++)
            mixed[i] =
                _mm512_permutex2var_ps(rows[i / 2], (__m512i)(i % 2 ? high : low), rows[i / 2 + LANES / 2]);
        UNROLLED
        for (int i = 0; i < LANES; i++)
            rows[i] = mixed[i];
    }
}

SPECIALISED IntVec load_from_bytes(const uint8_t *from, int64_t count) {
    return (IntVec)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), from));
}

SPECIALISED void store_as_bytes(uint8_t *to, IntVec values, int64_t count) {
    _mm512_mask_cvtepi32_storeu_epi8(to, first_lanes(count), (__m512i)values);
}
