// Changes of single bytes rarely leave a config or a header valid, so most never get past its parser. These
// changes keep its grammar: a number becomes one near a boundary, or a word or a line takes another's place.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

static bool in_word(uint8_t c) {
    return isalnum(c) || c == '_' || c == '$' || c == '.';
}

static bool in_line(uint8_t c) {
    return c != '\n';
}

static Range stretch_at(Bytes text, size_t place, bool (*belongs)(uint8_t c)) {
    Range range = {(int64_t)place, (int64_t)place};
    while (range.begin > 0 && belongs(text.data[range.begin - 1]))
        range.begin--;
    while (range.end < (int64_t)text.size && belongs(text.data[range.end]))
        range.end++;
    return range;
}

static int print_number(char *to, size_t room, unsigned *seed) {
    static const char *const reals[] = {"-1", "0.5", "0.9999999999", "1e-45", "1e-320", "3e38", "1e308"};
    static const int bits[] = {4, 16, 32, 64};
    const int most = bits[rand_r(seed) % COUNT_OF(bits)];
    const unsigned long long power = 1ULL << rand_r(seed) % most;
    return rand_r(seed) % 8 ? snprintf(to, room, "%llu", power - 1 + (unsigned)rand_r(seed) % 3)
                            : snprintf(to, room, "%s", reals[rand_r(seed) % COUNT_OF(reals)]);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    enum { NUMBER, WORD, LINE, KINDS };
    const int kind = rand_r(&seed) % (2 * KINDS);
    if (kind >= KINDS || !size)
        return LLVMFuzzerMutate(data, size, room);
    const Bytes text = {data, size};
    size_t place = (size_t)rand_r(&seed) % size;
    while (kind == NUMBER && place < size && !isdigit(data[place]))
        place++;
    bool (*belongs)(uint8_t) = kind == LINE ? in_line : in_word;
    Range to = stretch_at(text, place, belongs),
          from = stretch_at(text, (size_t)rand_r(&seed) % size, belongs);
    char piece[200];
    size_t length = kind == NUMBER ? (size_t)print_number(piece, sizeof piece, &seed)
                                   : (size_t)min64(from.end - from.begin, sizeof piece);
    if (kind != NUMBER)
        memcpy(piece, data + from.begin, length);
    const size_t changed = size - (size_t)(to.end - to.begin) + length;
    if (changed > room)
        return LLVMFuzzerMutate(data, size, room);
    memmove(data + to.begin + length, data + to.end, size - (size_t)to.end);
    memcpy(data + to.begin, piece, length);
    return changed;
}
