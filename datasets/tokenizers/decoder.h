// From a pretrained model's tokens back to text, one at a time.
#pragma once

#include <stdio.h>

#include "datasets/tokenizers/buffer.h"
#include "datasets/tokenizers/part.h"

typedef struct {
    const char *prefix; // of WordPiece's continuations; NULL for bytes
    bool cleans_up;     // no space comes before a full stop and the like
    bool has_begun;
    Buffer bytes;       // of one token
    uint8_t pending[4]; // the start of a character whose rest is yet to come
    int pending_count;
} TokenDecoder;

bool token_decoder_read(Pool *pool, const json_t *part, TokenDecoder *decoder);

// Writes only whole characters, with U+FFFD for bytes that make none. A zero byte would end a string, and
// other control characters can drive a terminal, so the first, and with `is_terminal` those too, become ?.
bool token_decoder_write(TokenDecoder *decoder, const char *token, FILE *out, bool is_terminal);

// Ends the text.
void token_decoder_finish(TokenDecoder *decoder, FILE *out);
