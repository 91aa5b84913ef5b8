// stb_image's implementation, with the formats that we check and an allocator of our own.
#include <stdlib.h>
#include <string.h>

#include "datasets/photos/photo_file.h"

// No honest file needs a larger block, so a PNG that inflates without end stops here.
static _Thread_local size_t largest_block;
static _Thread_local bool out_of_memory;

// Zeroed, because stb_image reads what a damaged file left unwritten.
__attribute__((unused)) static void *resize_block(void *block, size_t old_bytes, size_t bytes) {
    if (bytes > largest_block)
        return NULL;
    char *resized = block ? realloc(block, bytes) : calloc(bytes, 1);
    out_of_memory |= !resized;
    if (resized && old_bytes && bytes > old_bytes)
        memset(resized + old_bytes, 0, bytes - old_bytes);
    return resized;
}

#define STBI_MALLOC(bytes) resize_block(NULL, 0, bytes)
#define STBI_REALLOC_SIZED resize_block
#define STBI_FREE free
#define STBI_ASSERT(condition) ((void)0)
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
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

bool photo_decode_with_stb(const PhotoFile *file, Picture *picture) {
    // A pixel has at most 8 bytes, a JPEG is padded to blocks of at most 32, and buffers grow by doubling.
    largest_block = (size_t)(2 * (8 * (file->width + 32) * (file->height + 32) + file->bytes) + (1 << 20));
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
