// The special tokens that a model wants around each text, such as [CLS] and [SEP].
#pragma once

#include "datasets/tokenizers/part.h"

enum { MOST_FRAME_TOKENS = 8 };

typedef struct {
    int32_t ids[MOST_FRAME_TOKENS];
    int count;
} FrameSide;

typedef struct {
    FrameSide opening, closing;
} Frame;

bool post_processor_read(const json_t *part, Frame *frame);
