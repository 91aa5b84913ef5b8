#include "datasets/photos/photo_file.h"

#include <string.h>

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

uint8_t *photo_insert(PhotoFile *file, int64_t offset, int64_t bytes) {
    file->data = memmove(file->data - bytes, file->data, (size_t)offset);
    file->bytes += bytes;
    return memset(file->data + offset, 0, (size_t)bytes);
}
