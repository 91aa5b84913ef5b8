#include "datasets/photos/conversion.h"

#include <math.h>

enum { LEVELS = 256, FINE_LEVELS = 1 << 16 };

bool read_photo_range(const Option *option, Node *node, void *value) {
    double *range = value;
    range[0] = range[1] = 0;
    if (node_is_word(node, "auto"))
        return true;
    return read_real_pair(option, node, range) &&
           (range[0] < range[1] || node_refuse(node, "expected [BLACK, WHITE] with the lower value first"));
}

static int64_t pixel_count(const Picture *picture) {
    return (int64_t)picture->width * picture->height;
}

static int colour_channels(const Picture *picture) {
    return picture->channels >= 3 ? 3 : 1;
}

// NaN, which marks a missing reading, is black.
static int to_level(double share, int levels) {
    return share > 0 ? (int)(fmin(share, 1) * (levels - 1) + 0.5) : 0;
}

typedef struct {
    int64_t count, clipped;
    float low, high, below_white; // the last passes over saturated pixels
    uint64_t levels[LEVELS / 64], fine_levels[FINE_LEVELS / 64];
} Spread;

static void spread_add(Spread *spread, float value, double share, int level) {
    if (!isfinite(value))
        return;
    const int fine = to_level(share, FINE_LEVELS);
    spread->count++;
    spread->clipped += fabs(share - 0.5) > 0.5 + 1.0 / LEVELS;
    spread->low = value < spread->low ? value : spread->low;
    spread->high = value > spread->high ? value : spread->high;
    spread->below_white = value > spread->below_white && share != 1 ? value : spread->below_white;
    spread->levels[level / 64] |= (uint64_t)1 << level % 64;
    spread->fine_levels[fine / 64] |= (uint64_t)1 << fine % 64;
}

static int count_bits(const uint64_t *words, int count) {
    int bits = 0;
    for (int i = 0; i < count; i++)
        bits += __builtin_popcountll(words[i]);
    return bits;
}

// A hot pixel or a marker for holes widens the span, so values that merge into few levels count too.
static bool is_flattened(const Spread *spread, double span, bool is_given) {
    const int levels = count_bits(spread->levels, COUNT_OF(spread->levels)),
              values = count_bits(spread->fine_levels, COUNT_OF(spread->fine_levels));
    if (spread->high <= spread->low)
        return !is_given && spread->clipped;
    if (is_given)
        return levels == 1;
    return spread->clipped > spread->count / 100 || spread->high - spread->low < span / 4 ||
           (levels <= LEVELS / 4 && values >= 4 * levels);
}

// In place, since a byte never lies past the sample that it comes from. A PNG drops its low byte, as in
// libpng, Pillow and OpenCV.
static void narrow_to_bytes(const PhotoFile *file, const Conversion *conversion, Picture *stored,
                            Traits *traits) {
    const bool is_given = conversion_has_range(conversion);
    const double *range = is_given ? conversion->range : file->range, scale = 1 / (range[1] - range[0]);
    const int colours = colour_channels(stored);
    Spread spread = {.low = FLT_MAX, .high = -FLT_MAX, .below_white = -FLT_MAX};
    uint8_t *bytes = stored->values;
    for (int64_t i = 0; i < pixel_count(stored) * stored->channels;)
        for (int channel = 0; channel < stored->channels; channel++, i++) {
            const float value = photo_sample(file, stored, i);
            const double share = channel >= colours  ? value / file->range[1]
                                 : value == range[1] ? 1
                                                     : (value - range[0]) * scale;
            bytes[i] = (uint8_t)(file->is_png && !is_given ? (int)value >> 8 : to_level(share, LEVELS));
            if (channel < colours)
                spread_add(&spread, value, share, bytes[i]);
        }
    traits_set(traits, TRAIT_DEEP, true);
    traits_set(traits, TRAIT_FLAT_RANGE, is_flattened(&spread, range[1] - range[0], is_given));
    if (!spread.count)
        return;
    traits->low = spread.low;
    traits->high = spread.below_white > spread.low ? spread.below_white : spread.high;
}

// White is what viewers show, but it would erase a drawing that has nothing darker.
static int choose_background(const PhotoFile *file, const Picture *picture, Background background) {
    enum { DARKEST_OF_WHITES = 224 };
    if (background != BACKGROUND_AUTO)
        return background == BACKGROUND_WHITE ? UINT8_MAX : background == BACKGROUND_GREY ? LEVELS / 2 : 0;
    int64_t ink = 0, dark_ink = 0;
    const uint8_t *pixel = picture->values;
    for (int64_t i = 0; i < pixel_count(picture); i++, pixel += picture->channels) {
        const int alpha = pixel[picture->channels - 1], grey = picture->channels > 2 ? luma(pixel) : *pixel;
        ink += alpha;
        dark_ink +=
            grey * UINT8_MAX < DARKEST_OF_WHITES * (file->is_premultiplied ? alpha : UINT8_MAX) ? alpha : 0;
    }
    return dark_ink < ink / 50 ? 0 : UINT8_MAX;
}

// Some programs leave alpha at zero all over a picture that is meant to be seen.
static bool uses_alpha(const Picture *picture) {
    const uint8_t *alpha = (const uint8_t *)picture->values + picture->channels - 1;
    int all = UINT8_MAX, any = 0;
    for (int64_t i = 0; i < pixel_count(picture); i++) {
        all &= alpha[i * picture->channels];
        any |= alpha[i * picture->channels];
    }
    return all != UINT8_MAX && (any || !picture_contrast(picture));
}

static void composite(const PhotoFile *file, const Picture *picture, int background) {
    const int colours = picture->channels - 1;
    uint8_t *pixel = picture->values;
    for (int64_t i = 0; i < pixel_count(picture); i++, pixel += picture->channels) {
        const int alpha = pixel[colours], weight = file->is_premultiplied ? UINT8_MAX : alpha;
        for (int channel = 0; channel < colours; channel++)
            pixel[channel] = (uint8_t)min64(
                (pixel[channel] * weight + background * (UINT8_MAX - alpha) + UINT8_MAX / 2) / UINT8_MAX,
                UINT8_MAX);
    }
}

bool convert_samples(const PhotoFile *file, const Conversion *conversion, Picture *stored, Traits *traits) {
    if (file->has_frames && conversion->frames == FRAMES_ERROR)
        return refuse("it has several frames or pages, and data.frames is error");
    traits_set(traits, TRAIT_FRAMES, file->has_frames);
    if (file->samples != SAMPLES_U8)
        narrow_to_bytes(file, conversion, stored, traits);
    if (!file->has_alpha || !uses_alpha(stored))
        return true;
    traits_set(traits, TRAIT_TRANSPARENT, true);
    if (conversion->background != BACKGROUND_NONE)
        composite(file, stored, choose_background(file, stored, conversion->background));
    return true;
}

// Pure blue on black keeps a ninth of its contrast, and passes.
bool is_flat_in_grey(const Picture *picture) {
    enum { ENOUGH_PIXELS = 1 << 14, GREY = 3 };
    const int64_t step = pixel_count(picture) / ENOUGH_PIXELS | 1;
    double count = 0, sums[4] = {0}, squares[4] = {0}, most = 0;
    for (int64_t i = 0; i < pixel_count(picture); i += step, count++) {
        const uint8_t *pixel = (const uint8_t *)picture->values + i * picture->channels;
        for (int channel = 0; channel <= GREY; channel++) {
            const double value = channel == GREY ? luma(pixel) : pixel[channel];
            sums[channel] += value;
            squares[channel] += value * value;
        }
    }
    double variance = 0;
    for (int channel = 0; channel <= GREY; channel++) {
        variance = squares[channel] / count - pow(sums[channel] / count, 2);
        most = fmax(most, variance);
    }
    return most > 4 && variance < most / 100;
}

int picture_contrast(const Picture *picture) {
    const uint8_t *values = picture->values;
    int contrast = 0;
    for (int channel = 0; channel < colour_channels(picture); channel++) {
        int64_t low = UINT8_MAX, high = 0;
        for (int64_t i = channel; i < pixel_count(picture) * picture->channels; i += picture->channels) {
            low = min64(low, values[i]);
            high = max64(high, values[i]);
        }
        contrast = (int)max64(contrast, high - low);
    }
    return contrast;
}
