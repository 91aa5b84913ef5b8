// Part of vec.h.
#pragma once

// NEON has no masked loads or stores, so a ragged end moves as a pair and a single value.
typedef int Lanes;

SPECIALISED Lanes first_lanes(int64_t count) {
    return (Lanes)min64(count, LANES);
}

SPECIALISED Vec load_some(const float *from, Lanes lanes) {
    if (__builtin_expect(lanes == LANES, 1))
        return load(from);
    if (lanes < 2)
        return (Vec){lanes == 1 ? from[0] : 0};
    return vcombine_f32(vld1_f32(from), (float32x2_t){lanes == 3 ? from[2] : 0});
}

SPECIALISED void store_some(float *to, Vec value, Lanes lanes) {
    if (__builtin_expect(lanes == LANES, 1)) {
        store(to, value);
    } else if (lanes >= 2) {
        vst1_f32(to, vget_low_f32(value));
        if (lanes == 3)
            to[2] = value[2];
    } else if (lanes == 1) {
        to[0] = value[0];
    }
}

SPECIALISED Vec if_greater(Vec a, Vec b, Vec then, Vec otherwise) {
    return vbslq_f32(vcgtq_f32(a, b), then, otherwise);
}

SPECIALISED Vec if_equal(IntVec a, IntVec b, Vec then, Vec otherwise) {
    return vbslq_f32(vceqq_s32(a, b), then, otherwise);
}

// The table lookup goes by bytes: lane i has those from 4i to 4i + 3.
SPECIALISED Vec pick_lanes(Vec values, IntVec indices) {
    const BitsVec bytes = (BitsVec)indices * 0x04040404 + 0x03020100;
    return (Vec)vqtbl1q_u8((uint8x16_t)values, (uint8x16_t)bytes);
}

// Neither FMAX nor FMAXNM lets the second argument win over a NaN and also keeps a NaN that is second.
SPECIALISED Vec larger(Vec a, Vec b) {
    return if_greater(a, b, a, b);
}

SPECIALISED Vec smaller(Vec a, Vec b) {
    return if_greater(b, a, a, b);
}

SPECIALISED Vec square_root(Vec value) {
    return vsqrtq_f32(value);
}

SPECIALISED float sum_lanes(Vec value) {
    return vaddvq_f32(value);
}

SPECIALISED float max_lanes(Vec value) {
    return vmaxvq_f32(value);
}

// Transposes the four 2x2 quarters where they are, then swaps two of them.
SPECIALISED void transpose_square(Vec rows[LANES]) {
    const Vec upper[] = {vtrn1q_f32(rows[0], rows[1]), vtrn2q_f32(rows[0], rows[1])};
    const Vec lower[] = {vtrn1q_f32(rows[2], rows[3]), vtrn2q_f32(rows[2], rows[3])};
    UNROLLED
    for (int i = 0; i < 2; i++) {
        rows[i] = (Vec)vtrn1q_f64((float64x2_t)upper[i], (float64x2_t)lower[i]);
        rows[i + 2] = (Vec)vtrn2q_f64((float64x2_t)upper[i], (float64x2_t)lower[i]);
    }
}

SPECIALISED IntVec load_from_bytes(const uint8_t *from, int64_t count) {
    uint32_t bytes = 0;
    if (count >= LANES)
        memcpy(&bytes, from, LANES);
    for (int lane = 0; count < LANES && lane < count; lane++)
        bytes |= (uint32_t)from[lane] << 8 * lane;
    return (IntVec)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

SPECIALISED void store_as_bytes(uint8_t *to, IntVec values, int64_t count) {
    const uint8x16_t lowest = {0, 4, 8, 12};
    const uint32_t bytes = ((BitsVec)vqtbl1q_u8((uint8x16_t)values, lowest))[0];
    if (count >= LANES)
        memcpy(to, &bytes, LANES);
    for (int lane = 0; count < LANES && lane < count; lane++)
        to[lane] = (uint8_t)(bytes >> 8 * lane);
}
