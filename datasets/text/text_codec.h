// From a text to a trained model's tokens, whichever kind they are, and back.
#pragma once

#include "datasets/tokenizers/subwords.h"

// A zeroed one is closed. It must stay where it is while it is open.
typedef struct {
    const Codec *codec;
    Pool pool;
    Subwords *subwords; // for a pretrained tokenizer, and otherwise:
    Dictionary index;
    bool at_line_start; // of what is being written
} TextCodec;

// It needs closing either way.
bool text_codec_open(TextCodec *text_codec, const Codec *codec);
void text_codec_close(TextCodec *text_codec);

// At most `most` tokens: the first of a text or, for one that `goes_on`, the last, without closing tokens.
// Returns how many, or -1 after an error.
int text_encode(TextCodec *text_codec, const char *text, int most, bool goes_on, int32_t *tokens);

// A text is written as its prompt, any number of tokens, and its end.
bool text_write_prompt(TextCodec *text_codec, const char *prompt, FILE *out);
bool text_write_token(TextCodec *text_codec, int32_t token, FILE *out);
void text_write_end(TextCodec *text_codec, FILE *out);
