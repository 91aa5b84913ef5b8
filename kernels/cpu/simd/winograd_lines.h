// Winograd's convolution along one line. Inputs, filter taps and outputs each have a linear map to or from
// a few "points", where convolving is multiplying point by point. Tiles apply a map along both axes.
//
// The maps come from polynomial interpolation at 0, at pairs +p and -p, and at infinity. Points are kept
// in that order. Everything here folds into straight-line code once the scheme is a constant.
#pragma once

#include "kernels/cpu/simd/vec.h"

typedef enum {
    SCHEME_3,            // 3 taps: 6 products give 4 outputs, in place of 12
    SCHEME_5,            // 5 taps: 8 in place of 20
    SCHEME_PAIR,         // 3 taps over a padded line of 2: 3 in place of 6
    SCHEME_STRIDED,      // 3 taps at stride 2: 9 in place of 12. Even inputs meet two taps, odd ones one
    SCHEME_STRIDED_BACK, // its data gradient
    SCHEME_COUNT,
} SchemeKind;

typedef struct {
    int taps, inputs, points, outputs;
    int step;          // inputs from one tile to the next
    int filter_points; // where they are fewer than the points, the last of them serves all the rest
} SchemeSizes;

enum { MOST_POINTS = 9, MOST_TAPS = 5 };

SPECIALISED SchemeSizes scheme_sizes(SchemeKind kind) {
    static const SchemeSizes sizes[SCHEME_COUNT] = {
        [SCHEME_3] = {3, 6, 6, 4, 4, 6},
        [SCHEME_5] = {5, 8, 8, 4, 4, 8},
        [SCHEME_PAIR] = {3, 2, 3, 2, 2, 3},
        [SCHEME_STRIDED] = {3, 9, 9, 4, 8, 6},
        [SCHEME_STRIDED_BACK] = {3, 5, 9, 8, 4, 6},
    };
    return sizes[kind];
}

typedef struct {
    int pairs;
    bool infinity;
} Nodes;

SPECIALISED Nodes nodes_of(SchemeKind kind) {
    return (Nodes){kind == SCHEME_5 ? 3 : 2, kind == SCHEME_3 || kind == SCHEME_5};
}

// Values spread evenly around 1 lose the least to rounding: about a third of what 1 and 2 lose.
SPECIALISED float node(Nodes nodes, int pair) {
    if (nodes.pairs == 2)
        return pair == 0 ? 0.625F : 1.5F;
    return pair == 0 ? 0.5F : pair == 1 ? 1 : 2;
}

SPECIALISED float power(float base, int exponent) {
    float result = 1;
    UNROLLED
    for (int i = 0; i < exponent; i++)
        result *= base;
    return result;
}

// 1 / the value at its own node of the polynomial that vanishes at all the others. Pair -1 is the node 0.
SPECIALISED float node_weight(Nodes nodes, int pair) {
    float square = pair < 0 ? 0 : power(node(nodes, pair), 2), value = pair < 0 ? 1 : 2 * square;
    UNROLLED
    for (int other = 0; other < nodes.pairs; other++)
        if (other != pair)
            value *= square - power(node(nodes, other), 2);
    return 1 / value;
}

// A polynomial's values at the nodes, from its `count` coefficients.
SPECIALISED void evaluate(Nodes nodes, bool weighted, const Vec *coefficients, int count, Vec *points) {
    points[0] = coefficients[0] * (weighted ? node_weight(nodes, -1) : 1);
    UNROLLED
    for (int pair = 0; pair < nodes.pairs; pair++) {
        float weight = weighted ? node_weight(nodes, pair) : 1, p = node(nodes, pair);
        Vec even = coefficients[0] * weight, odd = coefficients[1];
        UNROLLED
        for (int i = 2; i < count; i++)
            if (i % 2)
                odd += coefficients[i] * power(p, i - 1);
            else
                even += coefficients[i] * (power(p, i) * weight);
        points[1 + 2 * pair] = even + odd * (p * weight);
        points[2 + 2 * pair] = even + odd * -(p * weight);
    }
    if (nodes.infinity)
        points[1 + 2 * nodes.pairs] = coefficients[count - 1];
}

// The transpose of `evaluate`.
SPECIALISED void collect(Nodes nodes, bool weighted, const Vec *points, int count, Vec *coefficients) {
    UNROLLED
    for (int i = 0; i < count; i++) {
        Vec sum = i == 0                             ? points[0] * (weighted ? node_weight(nodes, -1) : 1)
                  : i == count - 1 && nodes.infinity ? points[1 + 2 * nodes.pairs]
                                                     : splat(-0.0F); // adding it costs nothing
        UNROLLED
        for (int pair = 0; pair < nodes.pairs; pair++) {
            Vec plus = points[1 + 2 * pair], minus = points[2 + 2 * pair];
            sum += (i % 2 ? plus - minus : plus + minus) *
                   (power(node(nodes, pair), i) * (weighted ? node_weight(nodes, pair) : 1));
        }
        coefficients[i] = sum;
    }
}

// The dot product of every second input with the coefficients of the product of (u - p^2), over all
// pairs but `skipped`. Each factor is one round of differences.
SPECIALISED Vec vanishing(Nodes nodes, const Vec *inputs, int skipped) {
    Vec terms[4];
    int count = nodes.pairs + (skipped < 0);
    UNROLLED
    for (int64_t i = 0; i < count; i++)
        terms[i] = inputs[2 * i];
    UNROLLED
    for (int pair = 0; pair < nodes.pairs; pair++) {
        int rounds_done = pair - (skipped >= 0 && pair > skipped);
        UNROLLED
        for (int i = 0; i < 3; i++)
            if (pair != skipped && i < count - 1 - rounds_done)
                terms[i] = terms[i + 1] + terms[i] * -power(node(nodes, pair), 2);
    }
    return terms[0];
}

// Each point is the inputs' dot product with the polynomial that vanishes at all the other nodes.
SPECIALISED void interpolate(Nodes nodes, const Vec *inputs, Vec *points) {
    points[0] = vanishing(nodes, inputs, -1);
    UNROLLED
    for (int pair = 0; pair < nodes.pairs; pair++) {
        Vec even = vanishing(nodes, inputs + 2, pair), odd = vanishing(nodes, inputs + 1, pair);
        points[1 + 2 * pair] = even + odd * node(nodes, pair);
        points[2 + 2 * pair] = even + odd * -node(nodes, pair);
    }
    if (nodes.infinity)
        points[1 + 2 * nodes.pairs] = vanishing(nodes, inputs + 1, -1);
}

// In the strided schemes, five points convolve with the outer taps and four are plain products with the
// middle one.
enum { PLAIN = 5, PLAIN_COUNT = 4 };

SPECIALISED void inputs_to_points(SchemeKind kind, const Vec *in, Vec *points) {
    if (kind == SCHEME_PAIR) {
        points[0] = in[0] + in[1];
        points[1] = in[1];
        points[2] = in[0];
        return;
    }
    interpolate(nodes_of(kind),
                kind == SCHEME_STRIDED ? (const Vec[]){in[0], in[2], in[4], in[6], in[8]} : in, points);
    UNROLLED
    for (int i = 0; i < PLAIN_COUNT; i++)
        if (kind >= SCHEME_STRIDED)
            points[PLAIN + i] = in[kind == SCHEME_STRIDED ? 2 * i + 1 : i];
}

SPECIALISED void taps_to_points(SchemeKind kind, const Vec *taps, Vec *points) {
    if (kind == SCHEME_PAIR) {
        points[0] = taps[1];
        points[1] = taps[2] - taps[1];
        points[2] = taps[0] - taps[1];
    } else if (kind >= SCHEME_STRIDED) {
        evaluate(nodes_of(kind), true, (const Vec[]){taps[0], taps[2]}, 2, points);
        points[PLAIN] = taps[1];
    } else {
        evaluate(nodes_of(kind), true, taps, scheme_sizes(kind).taps, points);
    }
}

SPECIALISED void points_to_outputs(SchemeKind kind, const Vec *points, Vec *out) {
    if (kind == SCHEME_PAIR) {
        out[0] = points[0] + points[1];
        out[1] = points[0] + points[2];
        return;
    }
    Vec sums[4];
    collect(nodes_of(kind), false, points, 4, sums);
    UNROLLED
    for (int64_t i = 0; i < 4; i++)
        if (kind == SCHEME_STRIDED_BACK) {
            out[2 * i] = points[PLAIN + i];
            out[2 * i + 1] = sums[i];
        } else {
            out[i] = kind == SCHEME_STRIDED ? sums[i] + points[PLAIN + i] : sums[i];
        }
}

// The weight gradient runs the last two maps transposed.

SPECIALISED void outputs_to_points(SchemeKind kind, const Vec *out, Vec *points) {
    if (kind == SCHEME_PAIR) {
        points[0] = out[0] + out[1];
        points[1] = out[0];
        points[2] = out[1];
        return;
    }
    evaluate(nodes_of(kind), false, out, 4, points);
    UNROLLED
    for (int i = 0; i < PLAIN_COUNT; i++)
        if (kind == SCHEME_STRIDED)
            points[PLAIN + i] = out[i];
}

SPECIALISED void points_to_taps(SchemeKind kind, const Vec *points, Vec *taps) {
    if (kind == SCHEME_PAIR) {
        taps[0] = points[2];
        taps[1] = points[0] - points[1] - points[2];
        taps[2] = points[1];
    } else if (kind == SCHEME_STRIDED) {
        collect(nodes_of(kind), true, points, 2, taps);
        taps[2] = taps[1];
        taps[1] = points[PLAIN];
    } else {
        collect(nodes_of(kind), true, points, scheme_sizes(kind).taps, taps);
    }
}
