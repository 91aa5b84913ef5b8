// stb_image's implementation, with the formats that we check and an allocator of our own.
#include <stdlib.h>

#include "datasets/photos/photo_file.h"

static _Thread_local bool out_of_memory;

// Zeroed, because stb_image reads what a damaged file left unwritten.
__attribute__((unused)) static void *allocate(size_t bytes) {
    void *block = calloc(bytes, 1);
    out_of_memory |= !block;
    return block;
}

#define STBI_MALLOC allocate
#define STBI_REALLOC realloc // only for animations
#define STBI_FREE free
#define STBI_ASSERT(condition) ((void)0)
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_ONLY_JPEG // for photo_jpeg_with_stb
#define STBI_NO_FAILURE_STRINGS
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#ifdef __aarch64__
#define STBI_NEON // SSE2 needs no asking
#endif
#ifndef __clang_analyzer__ // its findings in stb_image are not ours to mend
#define STB_IMAGE_IMPLEMENTATION
#endif
#include <stb/stb_image.h>

bool photo_decode_with_stb(PhotoFile *file, Picture *picture) {
    out_of_memory = false;
    *picture = (Picture){.dtype = DTYPE_U8};
    picture->values = stbi_load_from_memory(file->data, (int)file->bytes, &picture->width, &picture->height,
                                            &picture->channels, file->channels);
    if (!picture->values)
        return out_of_memory ? fail("out of memory") : refuse_damaged("its pixels do not decode");
    if (file->channels)
        picture->channels = file->channels;
    return true;
}
