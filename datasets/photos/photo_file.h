// Each format has a `check`, which finds the size and refuses what it can before any pixel is allocated.
// The errors here do not name the file.
#pragma once

#include "core/base/error.h"
#include "datasets/common/picture.h"

// Unsigned numbers of up to four bytes.
static inline int64_t big_endian(const uint8_t *at, int bytes) {
    int64_t value = 0;
    for (int i = 0; i < bytes; i++)
        value = value << 8 | at[i];
    return value;
}

static inline int64_t little_endian(const uint8_t *at, int bytes) {
    int64_t value = 0;
    for (int i = bytes; i-- > 0;)
        value = value << 8 | at[i];
    return value;
}

// Spare bytes before a file's data, into which a BMP's palette can grow.
enum { PHOTO_HEADROOM = 1088 };

typedef enum { SAMPLES_U8, SAMPLES_U16, SAMPLES_F32 } SampleType;

static inline int sample_type_bytes(SampleType type) {
    return type == SAMPLES_F32 ? 4 : type == SAMPLES_U16 ? 2 : 1;
}

typedef struct {
    uint8_t *data;
    int64_t bytes;
    bool keeps_values; // asks for palette indices, and for samples of few bits unscaled
    // Set by the check:
    bool wants_rest;       // whether the file's start is not enough
    int64_t width, height; // as stored
    int orientation;       // as in EXIF; 0 where the file has none
    int channels;          // to decode into; 0 for as many as the file has
    int64_t frame_pixels;  // GIF: how many pixels the first frame covers
    int64_t control_at;    // GIF: where the first frame's flags are, if they gave it a transparent colour
    int64_t samples_at;    // PNM: where the samples start
    int64_t brightest;     // PNM: the value of white
    // Set by then, or by decoding:
    uint64_t jpeg_hash;
    SampleType samples;
    int bits;        // of a sample in the file; 0 for 8
    double range[2]; // black and white, for samples that are not bytes
    bool has_alpha, is_premultiplied, is_lossy;
    bool is_new;     // release 0.1.0 could not read it
    bool has_frames; // more than the one that is decoded
    bool is_png;
    bool is_inverted; // zero is white, in values that were kept
    int palette_count;
    uint8_t palette[256][4]; // RGBA
} PhotoFile;

static inline float photo_sample(const PhotoFile *file, const Picture *stored, int64_t index) {
    return file->samples == SAMPLES_F32   ? ((const float *)stored->values)[index]
           : file->samples == SAMPLES_U16 ? (float)((const uint16_t *)stored->values)[index]
                                          : (float)((const uint8_t *)stored->values)[index];
}

typedef struct {
    const char *name;
    bool (*check)(PhotoFile *file);
    // Gives 1 to 4 channels (grey or RGB, then perhaps alpha or one to drop) of `file->samples`, from malloc.
    // The caller frees them, even after a failure.
    bool (*decode)(PhotoFile *file, Picture *picture);
} PhotoFormat;

extern const PhotoFormat photo_bmp, photo_gif, photo_jpeg, photo_png, photo_pnm, photo_tiff, photo_webp;

// Whether the name ends like an image's, in any letter case, be its format supported or not.
bool photo_has_name(const char *name);

// The format that a file starts like. Otherwise NULL, and the error says what the file is.
const PhotoFormat *photo_identify(const char *path, const uint8_t *start, int64_t bytes);

// Records the size, and refuses one that is empty or over the limit.
bool photo_set_size(PhotoFile *file, int64_t width, int64_t height);

// A zeroed picture of the file's size and `samples`, from calloc.
bool photo_allocate(const PhotoFile *file, int channels, Picture *picture);

bool photo_decode_with_stb(PhotoFile *file, Picture *picture);
bool photo_jpeg_with_stb(PhotoFile *file, Picture *picture);

#define refuse_cut(file) ((file)->wants_rest = true, refuse("it is cut short; copy or download it again"))
#define refuse_damaged(reason) refuse("it is damaged: " reason)
#define refuse_unsupported(kind) refuse("it is " kind ", which is not supported; " PHOTO_ADVICE)
#define PHOTO_ADVICE "convert it to an ordinary JPEG or PNG"
