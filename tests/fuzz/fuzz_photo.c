// A photo through its format's check and, where it is small, on to its pixels. It is also read as a mask.
#include <string.h>
#include <zlib.h>

#include "datasets/photos/decode.h"
#include "datasets/photos/mask.h"
#include "datasets/photos/photo_file.h"
#include "tests/fuzz/fuzz.h"

enum { MODEST_PIXELS = 1 << 14, MASK_SIZE = 5 };

// Without this, no change to a PNG's chunks would get past their checksums.
static void mend_checksums(uint8_t *png, int64_t bytes) {
    for (int64_t at = 8; at + 12 <= bytes && at + 12 + big_endian(png + at, 4) <= bytes;) {
        int64_t length = big_endian(png + at, 4);
        uLong sum = crc32(0, png + at + 4, (uInt)length + 4);
        at += 12 + length;
        for (int i = 0; i < 4; i++)
            png[at - 1 - i] = (uint8_t)(sum >> 8 * i);
    }
}

static void decode(const char *path, const PhotoFile *file, int channels) {
    Picture picture;
    PhotoFacts facts = {0};
    if (!fuzz_accepted(photo_decode(path, &(PhotoRequest){.channels = channels}, &picture, &facts)))
        return;
    fuzz_require((int64_t)picture.width * picture.height == file->width * file->height,
                 "the size that was checked");
    photo_free(&picture);
    if (facts.jpeg_hash &&
        fuzz_accepted(
            photo_decode(path, &(PhotoRequest){.channels = channels, .as_released = true}, &picture, &facts)))
        photo_free(&picture);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Pool pool = {0};
    PhotoFile file = {POOL_NEW(&pool, uint8_t, PHOTO_HEADROOM + size) + PHOTO_HEADROOM, (int64_t)size};
    memcpy(file.data, data, size);
    const PhotoFormat *format = photo_identify("photo", file.data, file.bytes);
    if (format == &photo_png)
        mend_checksums(file.data, file.bytes);
    Bytes content = {pool_copy(&pool, file.data, size), size}; // the check edits the file
    if (fuzz_accepted(format && format->check(&file)) && file.width * file.height <= MODEST_PIXELS) {
        const char *path = fuzz_write(&pool, "photo", content);
        decode(path, &file, size % 2 ? 1 : 3);
        fuzz_accepted(mask_read(&pool, path,
                                &(Mask){.rows = MASK_SIZE,
                                        .columns = MASK_SIZE,
                                        .places = (uint16_t[MASK_SIZE * MASK_SIZE]){0}}));
    }
    pool_free(&pool);
    return 0;
}
