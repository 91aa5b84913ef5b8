#include "datasets/tokenizers/decoder.h"

#include "core/base/text.h"
#include "datasets/tokenizers/byte_level.h"

#define REPLACEMENT "\xef\xbf\xbd"

bool token_decoder_read(Pool *pool, const json_t *part, TokenDecoder *decoder) {
    *decoder = (TokenDecoder){.cleans_up = part_flag(part, "cleanup", true), .bytes = {pool}};
    if (part_is(part, "ByteLevel"))
        return true;
    if (!part_is(part, "WordPiece"))
        return refuse_part("the decoder %.100s", part_type(part));
    decoder->prefix = pool_text(pool, part_text(part, "prefix", "##"));
    return decoder->prefix && part_check_keys(part, " prefix cleanup ");
}

static bool clings(const char *token) {
    static const char *const starts[] = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(token, starts[i]))
            return true;
    return false;
}

static bool spell_piece(TokenDecoder *decoder, const char *token) {
    const bool goes_on = decoder->has_begun && starts_with(token, decoder->prefix),
               has_space = decoder->has_begun && !goes_on && !(decoder->cleans_up && clings(token));
    token += goes_on ? strlen(decoder->prefix) : 0;
    decoder->has_begun = true;
    decoder->bytes.bytes = 0;
    return buffer_add(&decoder->bytes, " ", has_space) && buffer_add(&decoder->bytes, token, strlen(token));
}

// An added token may be plain text.
static bool spell_bytes(TokenDecoder *decoder, const char *token) {
    bool is_spelled = false;
    if (!byte_level_read(token, &decoder->bytes, &is_spelled))
        return false;
    decoder->bytes.bytes = is_spelled ? decoder->bytes.bytes : 0;
    return is_spelled || buffer_add(&decoder->bytes, token, strlen(token));
}

// Of the character that starts so, or 0 where none does.
static int character_bytes(uint8_t first) {
    return first < 0x80 ? 1 : first < 0xc2 ? 0 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : first < 0xf5 ? 4 : 0;
}

// The second byte's narrower ranges rule out overlong forms, surrogates, and what is past U+10FFFF.
static bool continues(const TokenDecoder *decoder, uint8_t byte) {
    const uint8_t lead = decoder->pending_count == 1 ? decoder->pending[0] : 0;
    return byte >= (lead == 0xe0   ? 0xa0
                    : lead == 0xf0 ? 0x90
                                   : 0x80) &&
           byte <= (lead == 0xed   ? 0x9f
                    : lead == 0xf4 ? 0x8f
                                   : 0xbf);
}

void token_decoder_finish(TokenDecoder *decoder, FILE *out) {
    if (decoder->pending_count)
        fputs(REPLACEMENT, out);
    decoder->pending_count = 0;
}

static void write_byte(TokenDecoder *decoder, uint8_t byte, FILE *out) {
    if (!continues(decoder, byte))
        token_decoder_finish(decoder, out);
    decoder->pending[decoder->pending_count++] = byte;
    const int needed = character_bytes(decoder->pending[0]);
    if (!needed) {
        token_decoder_finish(decoder, out);
    } else if (decoder->pending_count == needed) {
        fwrite(decoder->pending, 1, (size_t)needed, out);
        decoder->pending_count = 0;
    }
}

bool token_decoder_write(TokenDecoder *decoder, const char *token, FILE *out, bool is_terminal) {
    if (!(decoder->prefix ? spell_piece : spell_bytes)(decoder, token))
        return false;
    const uint8_t *bytes = decoder->bytes.data;
    for (size_t i = 0; i < decoder->bytes.bytes; i++) {
        const bool is_hidden = !bytes[i] || (is_terminal && bytes[i] < ' ' && !strchr("\n\t", bytes[i]));
        write_byte(decoder, is_hidden ? '?' : bytes[i], out);
    }
    return true;
}
