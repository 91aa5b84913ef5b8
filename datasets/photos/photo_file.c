// What a file is, by its name and by its first bytes, and how large it may be.
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "datasets/photos/photo_file.h"

#define RAW_EXTENSIONS " 3fr arw cr2 cr3 crw dng nef nrw orf pef raf rw2 srw "
#define EXTENSIONS                                                                        \
    " apng bmp dib gif jfif jpe jpeg jpg mpo pbm pgm png pnm ppm avif heic heif hif j2k " \
    "jp2 jxl tif tiff webp" RAW_EXTENSIONS

#define SIGNATURE(offset, text) offset, sizeof(text) - 1, text

// The first match counts. Each has a format, or else a description.
static const struct {
    int offset, bytes;
    const char *text;
    const PhotoFormat *format;
    const char *description;
} signatures[] = {
    {SIGNATURE(0, "\xff\xd8\xff"), &photo_jpeg},
    {SIGNATURE(0, "\x89PNG\r\n\x1a\n"), &photo_png},
    {SIGNATURE(0, "GIF87a"), &photo_gif},
    {SIGNATURE(0, "GIF89a"), &photo_gif},
    {SIGNATURE(0, "BM"), &photo_bmp},
    {SIGNATURE(0, "P5"), &photo_pnm},
    {SIGNATURE(0, "P6"), &photo_pnm},
    {SIGNATURE(0, "P1"), NULL, "a PNM image in text form"},
    {SIGNATURE(0, "P2"), NULL, "a PNM image in text form"},
    {SIGNATURE(0, "P3"), NULL, "a PNM image in text form"},
    {SIGNATURE(0, "P4"), NULL, "a 1-bit PNM image"},
    {SIGNATURE(8, "WEBP"), &photo_webp},
    {SIGNATURE(4, "ftypavi"), NULL, "an AVIF image"},
    {SIGNATURE(4, "ftyphe"), NULL, "a HEIC image"},
    {SIGNATURE(4, "ftypmif1"), NULL, "a HEIC or AVIF image"},
    {SIGNATURE(4, "ftypmsf1"), NULL, "a HEIC or AVIF image"},
    {SIGNATURE(4, "ftypcrx"), NULL, "a camera raw file"},
    {SIGNATURE(4, "ftyp"), NULL, "a video"},
    {SIGNATURE(0, "\xff\x0a"), NULL, "a JPEG XL image"},
    {SIGNATURE(4, "JXL "), NULL, "a JPEG XL image"},
    {SIGNATURE(4, "jP  "), NULL, "a JPEG 2000 image"},
    {SIGNATURE(0, "\xff\x4f\xff\x51"), NULL, "a JPEG 2000 image"},
    {SIGNATURE(0, "II*\0"), &photo_tiff},
    {SIGNATURE(0, "MM\0*"), &photo_tiff},
    {SIGNATURE(0, "II+\0"), &photo_tiff},
    {SIGNATURE(0, "MM\0+"), &photo_tiff},
    {SIGNATURE(0, "%PDF"), NULL, "a PDF document"},
};

// `extensions` has a space on both sides of each.
static bool has_extension(const char *name, const char *extensions) {
    const char *dot = strrchr(name, '.');
    if (!dot)
        return false;
    size_t length = strlen(dot + 1);
    for (const char *space = extensions; space[1]; space = strchr(space + 1, ' '))
        if (strcspn(space + 1, " ") == length && !strncasecmp(space + 1, dot + 1, length))
            return true;
    return false;
}

bool photo_has_name(const char *name) {
    return has_extension(name, EXTENSIONS);
}

static bool is_markup(const uint8_t *start, int64_t bytes) {
    int64_t at = 0;
    while (at < bytes && start[at] && strchr(" \t\r\n\xef\xbb\xbf", start[at])) // spaces, byte-order mark
        at++;
    return at < bytes && start[at] == '<';
}

const PhotoFormat *photo_identify(const char *path, const uint8_t *start, int64_t bytes) {
    const char *description = NULL;
    // Most start like a TIFF, whose first page is a thumbnail.
    const bool is_raw = has_extension(path, RAW_EXTENSIONS);
    for (int i = 0; i < COUNT_OF(signatures) && !description; i++) {
        if (signatures[i].offset + signatures[i].bytes > bytes ||
            memcmp(start + signatures[i].offset, signatures[i].text, (size_t)signatures[i].bytes) != 0)
            continue;
        if (signatures[i].format && !(is_raw && signatures[i].format == &photo_tiff))
            return signatures[i].format;
        description = signatures[i].description;
    }
    if (is_raw)
        description = "a camera raw file";

    if (bytes == 0)
        refuse("it is empty; copy or download it again");
    else if (description)
        refuse("it is %s, which is not supported; " PHOTO_ADVICE, description);
    else if (is_markup(start, bytes))
        refuse("it is an HTML or XML page, not an image; download the image itself");
    else
        refuse("it is not a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM image");
    return NULL;
}

enum { MOST_MEGAPIXELS = 128, MOST_PIXELS = MOST_MEGAPIXELS * 1000 * 1000 };

bool photo_set_size(PhotoFile *file, int64_t width, int64_t height) {
    if (width <= 0 || height <= 0)
        return refuse_damaged("its header gives it no pixels");
    file->width = width;
    file->height = height;
    return width <= MOST_PIXELS / height ||
           refuse("it has %lldx%lld pixels, over the limit of %d megapixels; scale it down", (long long)width,
                  (long long)height, MOST_MEGAPIXELS);
}

bool photo_allocate(const PhotoFile *file, int channels, Picture *picture) {
    const size_t bytes = (size_t)sample_type_bytes(file->samples);
    *picture = (Picture){.values = calloc((size_t)(file->width * file->height * channels), bytes),
                         .width = (int)file->width,
                         .height = (int)file->height,
                         .channels = channels,
                         .dtype = DTYPE_U8};
    return picture->values || fail("out of memory");
}
