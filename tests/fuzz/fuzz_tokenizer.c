// A model's tokenizer.json, vocab.txt or vocab.json; its merges.txt and tokenizer_config.json; and a text.
#include <unistd.h>

#include "core/base/encoding.h"
#include "core/base/path.h"
#include "core/base/text_buffer.h"
#include "datasets/text/text_codec.h"
#include "datasets/tokenizers/tokenizer_files.h"
#include "tests/fuzz/fuzz.h"

static void encode_and_decode(Pool *pool, const Codec *codec, const char *text) {
    enum { CONTEXT = 32 };
    int32_t tokens[CONTEXT] = {0};
    TextCodec text_codec = {0};
    TextBuffer buffer = {0};
    fuzz_require(text_codec_open(&text_codec, codec) && text_buffer_open(&buffer, pool),
                 "a tokenizer that opens again");
    const int count = text_encode(&text_codec, text, CONTEXT, false, tokens);
    fuzz_accepted(count > 0);
    for (int i = 0; i < count; i++)
        fuzz_require(tokens[i] >= 0 && tokens[i] < codec->names.count &&
                         text_write_token(&text_codec, tokens[i], buffer.stream),
                     "tokens of the vocabulary");
    text_write_end(&text_codec, buffer.stream);
    const char *decoded = text_buffer_close(&buffer);
    fuzz_require(utf8_prefix(decoded, buffer.bytes) == buffer.bytes, "whole characters");
    subwords_last_cut(text_codec.subwords, slice_of(text));
    text_codec_close(&text_codec);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"tokenizer.json", "vocab.txt", "vocab.json"};
    Pool pool = {0};
    Bytes rest = {data, size};
    const char *name = names[fuzz_choose(&rest, COUNT_OF(names))];
    const char *path = fuzz_write(&pool, name, fuzz_next_part(&rest));
    fuzz_write(&pool, "merges.txt", fuzz_next_part(&rest));
    fuzz_write(&pool, "tokenizer_config.json", fuzz_next_part(&rest));
    fuzz_write(&pool, "config.json", (Bytes){(const uint8_t *)"{}", 2});
    Schema schema;
    if (fuzz_accepted(tokenizer_find(&pool, path_folder(&pool, path), false, &schema)))
        encode_and_decode(&pool, &schema.fields->codec,
                          pool_format(&pool, "%.*s", (int)rest.size, (const char *)rest.data));
    unlink(path);
    pool_free(&pool);
    return 0;
}
