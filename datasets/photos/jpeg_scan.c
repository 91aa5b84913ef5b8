#include "datasets/photos/jpeg_scan.h"

// An AC symbol is a run of zeros and the size of the value after it. Size 0 ends the block, except with
// the longest run.
enum { LONGEST_RUN = 15 };

bool jpeg_codes_build(JpegCodes *codes, const uint8_t counts[JPEG_LONGEST_CODE], const uint8_t *symbols) {
    *codes = (JpegCodes){0};
    for (int length = 1, code = 0, used = 0; length <= JPEG_LONGEST_CODE; length++, code *= 2) {
        int count = counts[length - 1], spare = JPEG_QUICK_BITS - length;
        if (code + count > 1 << length || used + count > COUNT_OF(codes->symbols))
            return false;
        codes->offset[length] = used - code;
        codes->end[length] = code + count;
        for (; code < codes->end[length]; code++, used++) {
            codes->symbols[used] = symbols[used];
            for (int i = 0; spare >= 0 && i < 1 << spare; i++)
                codes->quick[(code << spare) + i] = (uint16_t)(length << 8 | symbols[used]);
        }
    }
    return true;
}

typedef struct {
    const uint8_t *at, *end;
    uint64_t window; // the next bit is the highest
    int count;       // of bits in the window; negative for good once the data has failed
} Bits;

// Makes 32 bits ready, unless a marker comes first. In the data, a byte FF is followed by a 0.
static inline void refill(Bits *bits) {
    if (bits->count >= 32 || bits->count < 0)
        return;
    if (bits->end - bits->at >= 4) {
        const uint8_t *at = bits->at;
        uint32_t word = (uint32_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3];
        bool has_ff = (~word - 0x01010101) & word & 0x80808080;
        if (!has_ff) {
            bits->window |= (uint64_t)word << (32 - bits->count);
            bits->count += 32;
            bits->at += 4;
            return;
        }
    }
    while (bits->count < 32 && bits->end - bits->at >= 2 && (bits->at[0] != 0xff || bits->at[1] == 0)) {
        bits->window |= (uint64_t)bits->at[0] << (56 - bits->count);
        bits->count += 8;
        bits->at += bits->at[0] == 0xff ? 2 : 1;
    }
}

static inline void drop(Bits *bits, int count) {
    bits->window <<= count;
    bits->count -= count;
}

static inline void drop_many(Bits *bits, int count) {
    for (; count > 0; count -= 32) {
        refill(bits);
        drop(bits, (int)min64(count, 32));
    }
}

// Leaves 16 bits ready for the value that follows the symbol.
static inline int next_symbol(Bits *bits, const JpegCodes *codes) {
    refill(bits);
    int quick = codes->quick[bits->window >> (64 - JPEG_QUICK_BITS)];
    if (quick) {
        drop(bits, quick >> 8);
        return quick & 0xff;
    }
    for (int length = JPEG_QUICK_BITS + 1; length <= JPEG_LONGEST_CODE; length++) {
        int code = (int)(bits->window >> (64 - length));
        if (code < codes->end[length]) {
            drop(bits, length);
            return codes->symbols[code + codes->offset[length]];
        }
    }
    bits->count = -1;
    return 0;
}

// In a progressive scan, one symbol ends this block and some more.
static inline int more_ended_blocks(Bits *bits, int run) {
    int extra = run ? (int)(bits->window >> (64 - run)) : 0;
    drop(bits, run);
    return (1 << run) - 1 + extra;
}

static inline void follow_block(Bits *bits, const JpegScan *scan, int part) {
    if (scan->refining) {
        drop_many(bits, 1);
        return;
    }
    drop(bits, next_symbol(bits, scan->parts[part].dc) & 15);
    for (int k = 1; k <= scan->last; k++) {
        int symbol = next_symbol(bits, scan->parts[part].ac), run = symbol >> 4, size = symbol & 15;
        if (!size && run != LONGEST_RUN)
            break;
        drop(bits, size);
        k += run;
    }
}

// Returns how many further blocks are empty.
static inline int follow_new_band(Bits *bits, const JpegScan *scan, uint64_t *nonzero) {
    for (int k = scan->first; k <= scan->last; k++) {
        int symbol = next_symbol(bits, scan->parts[0].ac), run = symbol >> 4, size = symbol & 15;
        if (!size && run != LONGEST_RUN)
            return more_ended_blocks(bits, run);
        drop(bits, size);
        k += run;
        if (size)
            *nonzero |= UINT64_C(1) << min64(k, JPEG_COEFFICIENTS - 1);
    }
    return 0;
}

// Runs count only the coefficients that are still zero, and each of the others takes one bit as it is
// passed. `ended` blocks, from this one on, have no symbols; the same count for the next block is returned.
static inline int follow_refined_band(Bits *bits, const JpegScan *scan, uint64_t *nonzero, int ended) {
    int k = scan->first;
    while (!ended && k <= scan->last) {
        int symbol = next_symbol(bits, scan->parts[0].ac), run = symbol >> 4, size = symbol & 15;
        if (!size && run != LONGEST_RUN) {
            ended = 1 + more_ended_blocks(bits, run);
            break;
        }
        drop(bits, size);
        uint64_t zeros = ~*nonzero & jpeg_band(k, scan->last);
        for (int i = 0; i < run; i++)
            zeros &= zeros - 1;
        if (!zeros)
            break;
        int place = __builtin_ctzll(zeros);
        drop_many(bits, place - k - run);
        *nonzero |= (uint64_t)(size != 0) << place;
        k = place + 1;
    }
    drop_many(bits, __builtin_popcountll(*nonzero & jpeg_band(k, scan->last)));
    return ended ? ended - 1 : 0;
}

const uint8_t *jpeg_scan_follow(const JpegScan *scan, Range units, const uint8_t *at, const uint8_t *end) {
    Bits bits = {at, end};
    int ended = 0;
    for (int64_t unit = units.begin; unit < units.end && bits.count >= 0; unit++) {
        if (scan->first == 0) {
            for (int part = 0; part < scan->part_count; part++)
                for (int block = 0; block < scan->parts[part].blocks; block++)
                    follow_block(&bits, scan, part);
        } else if (scan->refining)
            ended = follow_refined_band(&bits, scan, &scan->nonzero[unit], ended);
        else
            ended = ended ? ended - 1 : follow_new_band(&bits, scan, &scan->nonzero[unit]);
    }
    if (bits.count < 0)
        return NULL;
    for (int unused = bits.count / 8; unused > 0; unused--)
        bits.at -= bits.at - at >= 2 && bits.at[-2] == 0xff ? 2 : 1;
    return bits.at;
}
