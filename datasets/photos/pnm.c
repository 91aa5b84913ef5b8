// Binary PGM and PPM. stb_image is of no use here: it ignores the value of white and swaps 16-bit samples.
#include <ctype.h>

#include "datasets/photos/photo_file.h"

// The header's next number, after spaces and comments, or 0 where there is none.
static int64_t next_number(const PhotoFile *file, int64_t *at) {
    for (bool comment = false; *at < file->bytes; ++*at) {
        int letter = file->data[*at];
        comment = letter == '#' || (comment && letter != '\n' && letter != '\r');
        if (!comment && !isspace(letter))
            break;
    }
    int64_t number = 0;
    for (; *at < file->bytes && isdigit(file->data[*at]); ++*at)
        number = min64(number * 10 + file->data[*at] - '0', INT32_MAX);
    return number;
}

static int sample_bytes(const PhotoFile *file) {
    return file->brightest > UINT8_MAX ? 2 : 1;
}

static bool check(PhotoFile *file) {
    int64_t at = 2, width = next_number(file, &at), height = next_number(file, &at);
    file->brightest = next_number(file, &at);
    file->samples_at = at + 1;
    file->channels = file->data[1] == '6' ? 3 : 1;
    if (at == file->bytes)
        return refuse_cut(file);
    if (file->brightest < 1 || file->brightest > UINT16_MAX)
        return refuse_damaged("its header is not valid");
    return photo_set_size(file, width, height) &&
           (file->samples_at + width * height * file->channels * sample_bytes(file) <= file->bytes ||
            refuse_cut(file));
}

static bool decode(PhotoFile *file, Picture *picture) {
    const int64_t count = file->width * file->height * file->channels;
    const int bytes = sample_bytes(file);
    file->samples = bytes == 2 ? SAMPLES_U16 : SAMPLES_U8;
    if (!photo_allocate(file, file->channels, picture))
        return false;
    file->bits = 8 * bytes;
    file->range[1] = (double)file->brightest;
    const float scale = file->keeps_values ? 1 : 255.0f / (float)file->brightest;
    for (int64_t i = 0; i < count; i++) {
        int64_t sample = min64(big_endian(file->data + file->samples_at + i * bytes, bytes), file->brightest);
        if (bytes == 2)
            ((uint16_t *)picture->values)[i] = (uint16_t)sample;
        else
            ((uint8_t *)picture->values)[i] = (uint8_t)((int)(2 * scale * (float)sample + 1) / 2);
    }
    return true;
}

const PhotoFormat photo_pnm = {"PNM", check, decode};
