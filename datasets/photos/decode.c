#include "datasets/photos/decode.h"

#include <stdlib.h>

#include "core/base/file.h"
#include "datasets/photos/exif.h"

// The start of a file is enough to refuse what is no image or has too many pixels.
enum { START_BYTES = 1 << 18, MOST_BYTES = INT32_MAX - PHOTO_HEADROOM, TILE = 32 };

Walk upright_walk(const Picture *stored, int orientation) {
    const Turn turn = exif_turn(orientation);
    int64_t column = turn.from_right ? -1 : 1, row = turn.from_bottom ? -stored->width : stored->width;
    int64_t first =
        (turn.from_right ? stored->width - 1 : 0) + (turn.from_bottom ? (stored->height - 1) * -row : 0);
    return turn.transposed ? (Walk){stored->height, stored->width, first, column, row}
                           : (Walk){stored->width, stored->height, first, row, column};
}

static void copy_pixels(uint8_t *restrict to, int channels, const uint8_t *restrict from, int64_t step,
                        bool colour, int64_t count) {
    if (channels == 1) {
        for (int64_t i = 0; i < count; i++)
            to[i] = colour ? luma(from + i * step) : from[i * step];
        return;
    }
    for (int64_t i = 0; i < count; i++)
        for (int channel = 0; channel < 3; channel++)
            to[3 * i + channel] = from[i * step + (colour ? channel : 0)];
}

// Turns the photo and converts its channels in one pass. Columns are read in tiles, which stay in cache.
static bool make_upright(Picture *stored, int orientation, int channels, Picture *picture) {
    if (orientation <= EXIF_UPRIGHT && stored->channels == channels) {
        *picture = *stored;
        *stored = (Picture){0};
        return true;
    }
    Walk walk = upright_walk(stored, orientation);
    uint8_t *to = malloc((size_t)walk.width * (size_t)walk.height * (size_t)channels);
    if (!to)
        return fail("out of memory");
    const uint8_t *from = stored->values;
    int64_t tile_width = llabs(walk.across) == 1 ? walk.width : TILE;
    for (int64_t top = 0; top < walk.height; top += TILE)
        for (int64_t x = 0; x < walk.width; x += tile_width)
            for (int64_t y = top; y < min64(top + TILE, walk.height); y++)
                copy_pixels(to + (y * walk.width + x) * channels, channels,
                            from + (walk.first + y * walk.down + x * walk.across) * stored->channels,
                            walk.across * stored->channels, stored->channels >= 3,
                            min64(tile_width, walk.width - x));
    *picture = (Picture){to, walk.width, walk.height, channels, DTYPE_U8};
    return true;
}

static bool read_start(Pool *pool, const InputFile *input, int64_t bytes, PhotoFile *file) {
    uint8_t *room = POOL_NEW(pool, uint8_t, PHOTO_HEADROOM + bytes);
    if (!room) {
        error_prepend("cannot read %s: ", input->path);
        return false;
    }
    *file = (PhotoFile){.data = room + PHOTO_HEADROOM, .bytes = bytes, .keeps_values = file->keeps_values};
    return input_read(input, 0, file->data, bytes);
}

static bool blame(const char *path, const PhotoFormat *format) {
    error_prepend("cannot read %s%s%s: ", path, format ? " as " : "", format ? format->name : "");
    return false;
}

static bool decode_input(Pool *pool, const InputFile *input, bool with_stb, PhotoFile *file,
                         Picture *stored) {
    if (!read_start(pool, input, min64(input->bytes, START_BYTES), file))
        return false;
    const PhotoFormat *format = photo_identify(input->path, file->data, file->bytes);
    if (!format)
        return blame(input->path, NULL);
    bool fit = format->check(file);
    if (file->wants_rest && input->bytes > START_BYTES) {
        if (input->bytes > MOST_BYTES)
            return refuse("%s is larger than the limit of %s", input->path, format_bytes(MOST_BYTES).text);
        if (!read_start(pool, input, input->bytes, file))
            return false;
        fit = format->check(file);
    }
    return (fit &&
            (with_stb && format == &photo_jpeg ? photo_jpeg_with_stb : format->decode)(file, stored)) ||
           blame(input->path, format);
}

static bool decode_path(const char *path, bool with_stb, PhotoFile *file, Picture *stored) {
    *stored = (Picture){0};
    InputFile input;
    if (!input_open(&input, path))
        return false;
    Pool pool = {0};
    bool decoded = decode_input(&pool, &input, with_stb, file, stored);
    file->data = NULL;
    pool_free(&pool);
    input_close(&input);
    return decoded;
}

bool photo_decode_values(const char *path, PhotoFile *file, Picture *stored) {
    *file = (PhotoFile){.keeps_values = true};
    return decode_path(path, false, file, stored);
}

static bool convert(const PhotoFile *file, const PhotoRequest *request, Picture *stored, Picture *picture,
                    Traits *traits) {
    const Conversion released = {.background = BACKGROUND_NONE};
    if (!convert_samples(file, request->as_released ? &released : &request->conversion, stored, traits))
        return false;
    traits_set(traits, TRAIT_FLAT_GREY,
               request->channels == 1 && stored->channels >= 3 && is_flat_in_grey(stored));
    return make_upright(stored, file->orientation, request->channels, picture);
}

bool photo_decode(const char *path, const PhotoRequest *request, Picture *picture, PhotoFacts *facts) {
    PhotoFile file = {0};
    Picture stored;
    *picture = (Picture){0};
    const bool ok = decode_path(path, request->as_released, &file, &stored) &&
                    (convert(&file, request, &stored, picture, &facts->traits) || blame(path, NULL));
    facts->frame = (PhotoFrame){picture->width, picture->height, file.orientation};
    facts->is_new = file.is_new;
    facts->jpeg_hash = file.jpeg_hash;
    photo_free(&stored);
    return ok;
}

void photo_free(Picture *picture) {
    free(picture->values);
    *picture = (Picture){0};
}
