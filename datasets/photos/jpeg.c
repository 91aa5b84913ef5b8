// A JPEG is whole when its scans have given every bit of every coefficient and the end marker follows.
#include <string.h>

#include "core/base/pool.h"
#include "datasets/photos/exif.h"
#include "datasets/photos/jpeg_scan.h"
#include "datasets/photos/photo_file.h"

enum {
    MARKER_BASELINE = 0xc0,
    MARKER_PROGRESSIVE = 0xc2,
    MARKER_HUFFMAN = 0xc4,
    MARKER_FIRST_ARITHMETIC = 0xc9,
    MARKER_LAST_FRAME = 0xcf,
    MARKER_FIRST_RESTART = 0xd0,
    MARKER_LAST_RESTART = 0xd7,
    MARKER_END = 0xd9,
    MARKER_SCAN = 0xda,
    MARKER_RESTART_INTERVAL = 0xdd,
    MARKER_EXIF = 0xe1,
    MARKER_ADOBE = 0xee,
};

// Encoders write about ten scans. Each costs a pass over the photo, however few bytes it has.
enum { MOST_SCANS = 100, TABLES = 4 };

typedef struct {
    int id, across, down; // blocks in a unit
    uint64_t finished;    // a bit for each coefficient
    uint64_t *nonzero;    // [blocks]
} Component;

typedef struct {
    PhotoFile *file;
    Pool pool;
    int64_t at, restart_interval;
    bool progressive;
    int scans, component_count, most_across, most_down;
    Component components[JPEG_MOST_COMPONENTS];
    JpegCodes *codes[2][TABLES]; // DC and AC
} Jpeg;

static bool is_restart(int marker) {
    return marker >= MARKER_FIRST_RESTART && marker <= MARKER_LAST_RESTART;
}

// Moves past the next marker and returns it, or 0 at the end of the file. Cameras leave stray bytes before
// markers, which stb_image refuses, so they become the `padding` that it accepts in that place.
static int next_marker(Jpeg *jpeg, bool restart_is_due, int padding) {
    uint8_t *data = jpeg->file->data;
    for (int64_t at = jpeg->at; at + 1 < jpeg->file->bytes; at++) {
        int marker = data[at + 1];
        if (data[at] != 0xff || marker == 0 || marker == 0xff || (is_restart(marker) && !restart_is_due))
            continue;
        memset(data + jpeg->at, padding, (size_t)(at - jpeg->at));
        jpeg->at = at + 2;
        return marker;
    }
    return 0;
}

static bool read_frame(Jpeg *jpeg, int marker, const uint8_t *body, int64_t bytes) {
    if (marker >= MARKER_FIRST_ARITHMETIC)
        return refuse_unsupported("arithmetic-coded");
    if (marker > MARKER_PROGRESSIVE)
        return refuse_unsupported("lossless or hierarchical");
    if (jpeg->component_count || bytes < 9 || body[5] > JPEG_MOST_COMPONENTS || bytes != 6 + 3 * body[5])
        return refuse_damaged("its header is not valid");
    if (body[0] != 8)
        return refuse("it is %d-bit, which is not supported; " PHOTO_ADVICE, body[0]);
    jpeg->progressive = marker == MARKER_PROGRESSIVE;
    jpeg->component_count = body[5];
    for (int i = 0; i < jpeg->component_count; i++) {
        const uint8_t *entry = body + 6 + 3 * i;
        int across = entry[1] >> 4, down = entry[1] & 15;
        if (across < 1 || across > 4 || down < 1 || down > 4)
            return refuse_damaged("its header is not valid");
        jpeg->components[i] = (Component){entry[0], across, down};
        jpeg->most_across = (int)max64(jpeg->most_across, across);
        jpeg->most_down = (int)max64(jpeg->most_down, down);
    }
    return photo_set_size(jpeg->file, big_endian(body + 3, 2), big_endian(body + 1, 2));
}

static bool read_codes(Jpeg *jpeg, const uint8_t *body, int64_t bytes) {
    for (int64_t at = 0, next = 0; at < bytes; at = next) {
        int kind = body[at] >> 4, table = body[at] & 15;
        int64_t symbols = at + 1 + JPEG_LONGEST_CODE;
        next = symbols;
        for (int64_t i = at + 1; i < min64(symbols, bytes); i++)
            next += body[i];
        if (kind > 1 || table >= TABLES || next > bytes)
            return refuse_damaged("a Huffman table is not valid");
        JpegCodes **codes = &jpeg->codes[kind][table];
        if (!*codes)
            *codes = POOL_NEW(&jpeg->pool, JpegCodes, 1);
        if (!*codes)
            return false;
        if (!jpeg_codes_build(*codes, body + at + 1, body + symbols))
            return refuse_damaged("a Huffman table is not valid");
    }
    return true;
}

// `entry` is a component's id and its two tables. `finished` are the coefficients that the scan completes.
static bool add_part(Jpeg *jpeg, JpegScan *scan, int part, const uint8_t *entry, uint64_t finished) {
    Component *component = jpeg->components, *end = component + jpeg->component_count;
    while (component < end && component->id != entry[0])
        component++;
    if (component == end || entry[1] >> 4 >= TABLES || (entry[1] & 15) >= TABLES)
        return refuse_damaged("a scan's header is not valid");
    component->finished |= finished;

    const JpegCodes *dc = jpeg->codes[0][entry[1] >> 4], *ac = jpeg->codes[1][entry[1] & 15];
    if ((!dc && scan->first == 0 && !scan->refining) || (!ac && scan->last > 0))
        return refuse_unsupported("without Huffman tables, like a frame of a video");
    bool alone = scan->part_count == 1; // a unit is then one block
    scan->parts[part].dc = dc;
    scan->parts[part].ac = ac;
    scan->parts[part].blocks = alone ? 1 : component->across * component->down;
    scan->units = divide_up(jpeg->file->width * (alone ? component->across : 1), 8 * jpeg->most_across) *
                  divide_up(jpeg->file->height * (alone ? component->down : 1), 8 * jpeg->most_down);
    if (scan->first == 0)
        return true;
    if (!component->nonzero)
        component->nonzero = POOL_NEW(&jpeg->pool, uint64_t, scan->units);
    scan->nonzero = component->nonzero;
    return scan->nonzero != NULL;
}

static bool follow_scan(Jpeg *jpeg, const JpegScan *scan) {
    const uint8_t *data = jpeg->file->data;
    int64_t interval = jpeg->restart_interval ? jpeg->restart_interval : scan->units;
    for (int64_t unit = 0; unit < scan->units; unit += interval) {
        Range units = {unit, min64(unit + interval, scan->units)};
        const uint8_t *end = NULL;
        if (unit == 0 || is_restart(next_marker(jpeg, true, 0xff)))
            end = jpeg_scan_follow(scan, units, data + jpeg->at, data + jpeg->file->bytes);
        if (!end) {
            jpeg->file->ran_out = true;
            return refuse("it is cut short or damaged; copy or download it again");
        }
        jpeg->at = end - data;
    }
    return true;
}

static bool read_scan(Jpeg *jpeg, const uint8_t *body, int64_t bytes) {
    if (bytes < 6 || body[0] > jpeg->component_count || bytes != 4 + 2 * body[0])
        return refuse_damaged("a scan's header is not valid");
    if (++jpeg->scans > MOST_SCANS)
        return refuse("it has over %d scans; " PHOTO_ADVICE, MOST_SCANS);
    JpegScan scan = {.last = JPEG_COEFFICIENTS - 1, .part_count = body[0]};
    int bits_left = 0;
    if (jpeg->progressive) {
        scan.first = body[bytes - 3];
        scan.last = body[bytes - 2];
        scan.refining = body[bytes - 1] >> 4;
        bits_left = body[bytes - 1] & 15;
        if (scan.first > scan.last || scan.last >= JPEG_COEFFICIENTS ||
            (scan.first == 0 ? scan.last != 0 : scan.part_count != 1))
            return refuse_damaged("a scan's header is not valid");
    }
    for (int part = 0; part < scan.part_count; part++)
        if (!add_part(jpeg, &scan, part, body + 1 + 2 * part,
                      bits_left ? 0 : jpeg_band(scan.first, scan.last)))
            return false;
    return follow_scan(jpeg, &scan);
}

static bool read_segment(Jpeg *jpeg, int marker) {
    PhotoFile *file = jpeg->file;
    if (!marker || jpeg->at + 2 > file->bytes)
        return refuse_cut(file);
    const uint8_t *body = file->data + jpeg->at + 2;
    int64_t bytes = big_endian(body - 2, 2) - 2;
    jpeg->at += 2 + bytes;
    if (bytes < 0)
        return refuse_damaged("a segment has no length");
    if (jpeg->at > file->bytes)
        return refuse_cut(file);
    if (marker == MARKER_HUFFMAN)
        return read_codes(jpeg, body, bytes);
    if (marker == MARKER_SCAN)
        return read_scan(jpeg, body, bytes);
    if (marker >= MARKER_BASELINE && marker <= MARKER_LAST_FRAME)
        return read_frame(jpeg, marker, body, bytes);
    if (marker == MARKER_RESTART_INTERVAL && bytes == 2)
        jpeg->restart_interval = big_endian(body, 2);
    if (marker == MARKER_EXIF && !file->orientation && bytes >= 6 && !memcmp(body, "Exif\0", 5))
        file->orientation = exif_orientation(body, bytes);
    return true;
}

static bool read_segments(Jpeg *jpeg) {
    for (int marker = next_marker(jpeg, false, 0xff); marker != MARKER_END;
         marker = next_marker(jpeg, false, marker == MARKER_SCAN ? 0 : 0xff))
        if (!read_segment(jpeg, marker))
            return false;
    bool whole = jpeg->scans > 0;
    for (int i = 0; i < jpeg->component_count; i++)
        whole &= jpeg->components[i].finished == UINT64_MAX;
    return whole || refuse("it is cut short: some of its scans are missing");
}

// Without Adobe's segment, four components are CMYK to other programs, and YCbCr with alpha to stb_image.
// A segment of the file's own comes later and so overrides this one.
static void declare_cmyk(PhotoFile *file) {
    static const uint8_t segment[16] = {0xff, MARKER_ADOBE, 0, 14, 'A', 'd', 'o', 'b', 'e', 0, 100};
    memcpy(photo_insert(file, 2, sizeof segment), segment, sizeof segment);
}

static bool check(PhotoFile *file) {
    Jpeg jpeg = {file, .at = 2};
    bool whole = read_segments(&jpeg);
    pool_free(&jpeg.pool);
    if (whole && jpeg.component_count == 4)
        declare_cmyk(file);
    file->channels = jpeg.component_count == 1 ? 1 : 4; // stb_image converts colours with SIMD only into 4
    return whole;
}

const PhotoFormat photo_jpeg = {"JPEG", check, photo_decode_with_stb};
