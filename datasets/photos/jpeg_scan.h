// Follows a JPEG scan's Huffman codes without computing pixels. Nothing else tells a whole scan from a cut
// one that ends in a marker, because a scan does not state its length.
#pragma once

#include "core/base/common.h"

enum { JPEG_MOST_COMPONENTS = 4, JPEG_COEFFICIENTS = 64, JPEG_LONGEST_CODE = 16, JPEG_QUICK_BITS = 10 };

typedef struct {
    uint16_t quick[1 << JPEG_QUICK_BITS];  // by the next bits: length << 8 | symbol, or 0 for a longer code
    int32_t end[JPEG_LONGEST_CODE + 1];    // by length: one past the last code
    int32_t offset[JPEG_LONGEST_CODE + 1]; // by length: from a code to its place in `symbols`
    uint8_t symbols[256];
} JpegCodes;

// `counts` says how many of `symbols` have each length. False if there are not that many codes.
bool jpeg_codes_build(JpegCodes *codes, const uint8_t counts[JPEG_LONGEST_CODE], const uint8_t *symbols);

typedef struct {
    bool refining;
    int first, last; // coefficients
    int64_t units;   // each holds some blocks of every part
    int part_count;
    struct {
        const JpegCodes *dc, *ac;
        int blocks;
    } parts[JPEG_MOST_COMPONENTS];
    uint64_t *nonzero; // [units], in a progressive scan of AC coefficients: a bit for each that is set so far
} JpegScan;

// Follows a range of units that starts at `at`, which is the scan's start or just after a restart marker.
// Returns the first byte that they do not use, or NULL if the codes are wrong or run out.
const uint8_t *jpeg_scan_follow(const JpegScan *scan, Range units, const uint8_t *at, const uint8_t *end);

// Bits `first` to `last`.
static inline uint64_t jpeg_band(int first, int last) {
    return first > last ? 0 : UINT64_MAX << first & UINT64_MAX >> (63 - last);
}
