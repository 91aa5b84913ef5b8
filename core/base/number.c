#include "core/base/number.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "checkpoints are written as they lie in memory");

static double half_value(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 0x1f), fraction = (int)(bits & 0x3ff);
    double size = exponent == 0x1f ? (fraction ? NAN : INFINITY)
                  : exponent       ? ldexp(fraction | 0x400, exponent - 25)
                                   : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static inline uint64_t load_bits(const unsigned char *from, int bytes) {
    uint64_t bits = 0;
    if (bytes == 8) // constant sizes make these plain loads
        memcpy(&bits, from, 8);
    else if (bytes == 4)
        memcpy(&bits, from, 4);
    else if (bytes == 2)
        memcpy(&bits, from, 2);
    else
        bits = *from;
    return bits;
}

double number_at(NumberType type, const void *values, int64_t index) {
    int spare_bits = 64 - 8 * type.bytes;
    union {
        uint64_t bits;
        double wide;
        float single;
    } as = {load_bits((const unsigned char *)values + index * type.bytes, type.bytes)};
    if (type.big_endian)
        as.bits = __builtin_bswap64(as.bits) >> spare_bits;
    switch (type.kind) {
    case NUMBER_UNSIGNED:
        return (double)as.bits;
    case NUMBER_SIGNED:
        return (double)((int64_t)(as.bits << spare_bits) >> spare_bits);
    case NUMBER_BFLOAT:
        as.bits <<= 16;
        return as.single;
    default:
        return type.bytes == 8 ? as.wide : type.bytes == 4 ? as.single : half_value(as.bits);
    }
}

static uint16_t half_bits(float value) {
    int exponent = (int)max64(ilogbf(value), -14); // below this, values are denormal
    float size = fabsf(value) < 65520
                     ? rintf(ldexpf(fabsf(value), 10 - exponent)) + (float)((exponent + 14) << 10)
                     : 0x7c00;
    return (uint16_t)((isnan(value) ? 0x7e00 : (int)size) | (signbit(value) ? 0x8000 : 0));
}

void number_store(NumberType type, void *values, int64_t index, float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    if (type.bytes == 2)
        bits = type.kind == NUMBER_BFLOAT ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : half_bits(value);
    memcpy((char *)values + index * type.bytes, &bits, (size_t)type.bytes);
}

void numbers_to_floats(NumberType type, const void *values, float *floats, int64_t count) {
    if (type.kind == NUMBER_FLOAT && type.bytes == 4 && !type.big_endian)
        memcpy(floats, values, (size_t)count * sizeof *floats);
    else
        for (int64_t i = 0; i < count; i++)
            floats[i] = (float)number_at(type, values, i);
}

int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int64_t first_not_finite(const float *values, int64_t count) {
    int any = 0;
    for (int64_t i = 0; i < count; i++) // without an early exit this loop vectorises
        any |= !(fabsf(values[i]) < INFINITY);
    for (int64_t i = 0; any && i < count; i++)
        if (!isfinite(values[i]))
            return i;
    return -1;
}
