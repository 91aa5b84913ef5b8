#include "core/base/read_ahead.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/pipeline.h"

enum { BLOCKS = 4, BLOCK_BYTES = 1 << 20 };

typedef struct {
    int64_t bytes, taken; // `bytes` is 0 at the end and -1 after a failure; either block is the last
    char text[BLOCK_BYTES];
} ReadBlock;

struct ReadAhead {
    StreamReader *read;
    void *stream;
    Pipeline *pipeline;
    Error error;
    ReadBlock *in_hand; // NULL between blocks
    ReadBlock blocks[BLOCKS];
};

static bool fill(void *context, int slot) {
    ReadAhead *ahead = context;
    ReadBlock *block = &ahead->blocks[slot];
    block->taken = 0;
    if (!ahead->read(ahead->stream, block->text, BLOCK_BYTES, &block->bytes)) {
        ahead->error = *error_last();
        block->bytes = -1;
    }
    return block->bytes > 0;
}

ReadAhead *read_ahead_start(StreamReader *read, void *stream) {
    ReadAhead *ahead = calloc(1, sizeof *ahead);
    if (!ahead)
        return NULL;
    ahead->read = read;
    ahead->stream = stream;
    ahead->pipeline = pipeline_start(&(PipelineJob){ahead, .slots = BLOCKS, .threads = 2, .fill = fill});
    if (ahead->pipeline)
        return ahead;
    free(ahead);
    return NULL;
}

bool read_ahead_take(ReadAhead *ahead, char *into, int64_t room, int64_t *bytes) {
    if (!ahead->in_hand)
        ahead->in_hand = &ahead->blocks[pipeline_take(ahead->pipeline)];
    ReadBlock *block = ahead->in_hand;
    if (block->bytes < 0) {
        *error_last() = ahead->error;
        return false;
    }
    *bytes = min64(room, block->bytes - block->taken);
    memcpy(into, block->text + block->taken, (size_t)*bytes);
    block->taken += *bytes;
    if (*bytes && block->taken == block->bytes)
        ahead->in_hand = NULL;
    return true;
}

void read_ahead_stop(ReadAhead *ahead) {
    if (ahead)
        pipeline_stop(ahead->pipeline);
    free(ahead);
}
