#include "datasets/photos/mask.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/dictionary.h"
#include "datasets/photos/decode.h"

ShortText colour_name(uint32_t colour) {
    return colour & MASK_TRANSPARENT ? format_short(TRANSPARENT_CLASS)
                                     : format_short("#%06x", colour & MASK_RGB);
}

bool colour_from_name(const char *name, uint32_t *colour) {
    const bool is_colour = name[0] == '#' && strspn(name + 1, "0123456789abcdefABCDEF") == 6 && !name[7];
    *colour = is_colour ? (uint32_t)strtoul(name + 1, NULL, 16) : MASK_TRANSPARENT;
    return is_colour || strcasecmp(name, TRANSPARENT_CLASS) == 0;
}

typedef struct {
    Pool pool;
    PhotoFile file;
    Picture stored;
    uint32_t palette[256];
    Dictionary values;
    LegendEntry *legend; // by the numbers of `values`
    uint16_t *places;    // of each stored pixel
} Reader;

static uint32_t pack(const uint8_t *rgb) {
    return (uint32_t)big_endian(rgb, 3);
}

static void read_palette(Reader *reader) {
    const PhotoFile *file = &reader->file;
    for (int i = 0; i < file->palette_count; i++) {
        reader->palette[i] = pack(file->palette[i]) | (file->palette[i][3] ? 0 : MASK_TRANSPARENT);
        for (int other = 0; other < i; other++)
            if (((reader->palette[i] ^ reader->palette[other]) & ~(uint32_t)MASK_SHARED_COLOUR) == 0)
                reader->palette[other] = reader->palette[i] |= MASK_SHARED_COLOUR;
    }
}

static bool read_value(const Reader *reader, int64_t pixel, MaskValue *value) {
    const PhotoFile *file = &reader->file;
    const int channels = reader->stored.channels,
              bits = file->samples == SAMPLES_F32 ? 16
                     : file->bits                 ? file->bits
                                                  : 8,
              white = (1 << bits) - 1;
    int rgb[3];
    uint32_t colour = 0;
    for (int i = 0; i < 3; i++) {
        const float sample = photo_sample(file, &reader->stored, pixel * channels + (channels >= 3 ? i : 0));
        if (!(sample >= 0 && sample <= UINT16_MAX) || sample != floorf(sample))
            return refuse("it has the value %g, but classes are whole numbers from 0 to 65,535", sample);
        rgb[i] = (int)sample;
        colour |= (uint32_t)(rgb[i] * UINT8_MAX / white) << (16 - 8 * i) |
                  (rgb[i] * UINT8_MAX % white ? MASK_NO_COLOUR : 0);
    }
    colour ^= file->is_inverted ? MASK_RGB : 0;
    if (file->has_alpha && photo_sample(file, &reader->stored, (pixel + 1) * channels - 1) == 0)
        colour |= MASK_TRANSPARENT;
    if (file->palette_count)
        *value = (MaskValue){
            .colour = reader->palette[rgb[0]], .value = (uint16_t)rgb[0], .bits = 8, .kind = MASK_INDEX};
    else if (rgb[0] == rgb[1] && rgb[0] == rgb[2])
        *value = (MaskValue){
            .colour = colour, .value = (uint16_t)rgb[0], .bits = (uint8_t)bits, .kind = MASK_GREY};
    else
        *value = (MaskValue){.colour = colour, .bits = 8, .kind = MASK_COLOUR};
    return value->kind != MASK_COLOUR || !(colour & MASK_NO_COLOUR) ||
           refuse("it has colours of over 8 bits; save it with 8, or in grey");
}

static bool find_place(Reader *reader, int64_t pixel, int *place) {
    MaskValue value;
    if (!read_value(reader, pixel, &value))
        return false;
    int count = reader->values.count;
    *place = dictionary_find(&reader->values, (const char *)&value, sizeof value);
    if (*place >= 0)
        return true;
    *place = count;
    return (count <= UINT16_MAX || refuse("it has over 65,536 colours, as a photo does")) &&
           POOL_APPEND(&reader->pool, reader->legend, count, ((LegendEntry){.value = value})) &&
           dictionary_add(&reader->pool, &reader->values, (const char *)&value, sizeof value);
}

static bool find_places(Reader *reader) {
    const int64_t count = (int64_t)reader->stored.width * reader->stored.height,
                  bytes = (int64_t)reader->stored.channels * sample_type_bytes(reader->file.samples);
    const uint8_t *pixel = reader->stored.values;
    int place = 0;
    reader->places = POOL_NEW(&reader->pool, uint16_t, count);
    for (int64_t i = 0; reader->places && i < count; i++, pixel += bytes) {
        const bool repeats =
            i && *pixel == pixel[-bytes] && (bytes == 1 || !memcmp(pixel, pixel - bytes, (size_t)bytes));
        if (!repeats && !find_place(reader, i, &place))
            return false;
        reader->places[i] = (uint16_t)place;
    }
    return reader->places != NULL;
}

// Some programs leave alpha at zero all over a picture that is meant to be seen.
static void drop_unused_alpha(const Reader *reader) {
    const int count = reader->values.count;
    for (int i = 0; i < count; i++)
        if (!(reader->legend[i].value.colour & MASK_TRANSPARENT))
            return;
    for (int i = 0; count > 1 && i < count; i++)
        reader->legend[i].value.colour &= ~(uint32_t)MASK_TRANSPARENT;
}

static bool is_between(int64_t value, int64_t one, int64_t other) {
    return (value - one) * (value - other) <= 0;
}

static bool is_blend(const LegendEntry *legend, int place, int one, int other) {
    if (place == one || place == other || one == other)
        return false;
    const MaskValue own = legend[place].value, a = legend[one].value, b = legend[other].value;
    if (own.kind == MASK_GREY && a.kind == MASK_GREY && b.kind == MASK_GREY)
        return is_between(own.value, a.value, b.value);
    bool between = true;
    for (int shift = 0; shift < 24; shift += 8)
        between &= is_between(own.colour >> shift & 0xff, a.colour >> shift & 0xff, b.colour >> shift & 0xff);
    return between;
}

static void measure_coverage(const Reader *reader) {
    const int64_t width = reader->stored.width, height = reader->stored.height;
    for (int64_t y = 0; y < height; y++) {
        const uint16_t *row = reader->places + y * width, *above = y ? row - width : row,
                       *below = y + 1 < height ? row + width : row;
        for (int64_t x = 0; x < width; x++) {
            const int own = row[x], left = row[max64(x - 1, 0)], right = row[min64(x + 1, width - 1)];
            Coverage *coverage = &reader->legend[own].coverage;
            coverage->pixels++;
            if (own == left && own == right && own == above[x] && own == below[x])
                coverage->solid++;
            else
                coverage->blended += is_blend(reader->legend, own, left, right) ||
                                     is_blend(reader->legend, own, above[x], below[x]);
        }
    }
}

static bool resize(Pool *pool, Reader *reader, Mask *mask) {
    const Walk walk = upright_walk(&reader->stored, reader->file.orientation);
    int *kept = POOL_NEW(&reader->pool, int, reader->values.count); // each one's new place, plus 1
    mask->is_png = reader->file.is_png;
    mask->width = walk.width;
    mask->height = walk.height;
    for (int y = 0; kept && y < mask->rows; y++)
        for (int x = 0; x < mask->columns; x++) {
            const int place =
                reader->places[walk.first + nearest_place(0, walk.height, y, mask->rows) * walk.down +
                               nearest_place(0, walk.width, x, mask->columns) * walk.across];
            if (!kept[place] && !POOL_APPEND(pool, mask->legend, mask->legend_count, reader->legend[place]))
                return false;
            kept[place] = kept[place] ? kept[place] : mask->legend_count;
            mask->places[(int64_t)y * mask->columns + x] = (uint16_t)(kept[place] - 1);
        }
    return kept != NULL;
}

static bool read_pixels(Pool *pool, Reader *reader, Mask *mask) {
    if (reader->file.is_lossy)
        return refuse(
            "it is a JPEG or has other lossy compression, which changes a mask's values; save it as a PNG");
    if (reader->file.has_frames)
        return refuse("it has several frames or pages");
    read_palette(reader);
    if (!find_places(reader))
        return false;
    drop_unused_alpha(reader);
    measure_coverage(reader);
    return resize(pool, reader, mask);
}

bool mask_read(Pool *pool, const char *path, Mask *mask) {
    Reader reader = {0};
    const bool decoded = photo_decode_values(path, &reader.file, &reader.stored),
               ok = decoded && read_pixels(pool, &reader, mask);
    if (decoded && !ok)
        error_prepend("cannot read the mask %s: ", path);
    photo_free(&reader.stored);
    pool_free(&reader.pool);
    return ok;
}
