#include "datasets/text/text_codec.h"

#include <unistd.h>

#include "datasets/text/vocabulary.h"

bool text_codec_open(TextCodec *text_codec, const Codec *codec) {
    *text_codec = (TextCodec){codec};
    return codec->tokens.kind == TOKENS_PRETRAINED
               ? (text_codec->subwords = subwords_open_for(codec)) != NULL
               : vocabulary_index(&text_codec->pool, &codec->names, &text_codec->index);
}

void text_codec_close(TextCodec *text_codec) {
    subwords_close(text_codec->subwords);
    pool_free(&text_codec->pool);
    *text_codec = (TextCodec){0};
}

int text_encode(TextCodec *text_codec, const char *text, int most, bool goes_on, int32_t *tokens) {
    Subwords *subwords = text_codec->subwords;
    TokenIds all;
    if (!subwords)
        return vocabulary_encode(&text_codec->index, text_codec->codec->tokens, text, most, goes_on, tokens);
    if (!(goes_on ? subwords_encode_part(subwords, slice_of(text), true, false, &all)
                  : subwords_encode(subwords, slice_of(text), most, &all)))
        return -1;
    all = all.count ? all : (TokenIds){&subwords->blank, 1};
    const int count = (int)min64(all.count, most);
    memcpy(tokens, all.ids + all.count - count, (size_t)count * sizeof *tokens);
    return count;
}

// A pretrained tokenizer's prompt is written as the model sees it, which may be in lower case.
bool text_write_prompt(TextCodec *text_codec, const char *prompt, FILE *out) {
    TokenIds tokens = {0};
    text_codec->at_line_start = !*prompt || strchr("\n\r\t ", prompt[strlen(prompt) - 1]);
    if (!text_codec->subwords)
        fputs(prompt, out);
    else if (!subwords_encode_part(text_codec->subwords, slice_of(prompt), true, false, &tokens))
        return false;
    for (int64_t i = 0; i < tokens.count; i++)
        if (!text_write_token(text_codec, tokens.ids[i], out))
            return false;
    return true;
}

static void write_own_token(TextCodec *text_codec, const char *token, FILE *out) {
    const bool words = text_codec->codec->tokens.kind == TOKENS_WORD,
               ends_line = words && strcmp(token, END_OF_LINE) == 0;
    if (words && !ends_line && !text_codec->at_line_start)
        fputc(' ', out);
    fputs(ends_line ? "\n" : (unsigned char)*token < ' ' && !strchr("\n\t", *token) ? "?" : token, out);
    text_codec->at_line_start = ends_line;
}

bool text_write_token(TextCodec *text_codec, int32_t token, FILE *out) {
    Subwords *subwords = text_codec->subwords;
    if (!subwords)
        write_own_token(text_codec, text_codec->codec->names.names[token], out);
    else if (token < subwords->tokens.count && subwords->tokens.names[token])
        return token_decoder_write(&subwords->decoder, subwords->tokens.names[token], out,
                                   isatty(fileno(out)));
    return true;
}

void text_write_end(TextCodec *text_codec, FILE *out) {
    if (text_codec->subwords)
        token_decoder_finish(&text_codec->subwords->decoder, out);
}
