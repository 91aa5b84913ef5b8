#include "datasets/tokenizers/pre_tokenizer.h"

#include <string.h>

// The `tokenizers` library has another engine, so we take only patterns that are known to mean the same in
// PCRE2. Even \s differs, by U+180E. Each macro takes the spelling of white space within brackets, alone,
// and negated.
#define SPACE "\\t-\\r\\x{85}\\p{Z}"
#define THEIRS(pattern) pattern("\\s", "\\s", "\\S")
#define OURS(pattern) pattern(SPACE, "[" SPACE "]", "[^" SPACE "]")

#define GPT2(inner, space, other)                                                                            \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^" inner "\\p{L}\\p{N}]+|" space "+(?!" other ")|" space \
    "+"
#define WITH_DIGITS(digits, inner, space, other)                                       \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits "| ?[^" inner \
    "\\p{L}\\p{N}]+[\\r\\n]*|" space "*[\\r\\n]+|" space "+(?!" other ")|" space "+"
#define LLAMA3(inner, space, other) WITH_DIGITS("\\p{N}{1,3}", inner, space, other)
#define QWEN2(inner, space, other) WITH_DIGITS("\\p{N}", inner, space, other)

#define PUNCTUATION "!-/:-@\\[-`{-~\\p{P}"
#define BERT "[^" SPACE PUNCTUATION "]+|[" PUNCTUATION "]"

bool is_word_end(int32_t before, int32_t after) {
    return (in_categories(before, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO) ||
            utf8proc_category(before) == UTF8PROC_CATEGORY_ND) &&
           (after == ' ' || after == '\t' || after == '\n' || after == '\r' ||
            in_categories(after, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO));
}

static bool add_split(PreTokenizer *own, const char *pattern, bool drops_gaps) {
    if (own->count == MOST_SPLITS)
        return refuse_part("a pre_tokenizer of over %d steps", MOST_SPLITS);
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF, &(int){0}, &(size_t){0}, NULL);
    if (!code)
        return fail("out of memory");
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); // without it, matching is only slower
    own->splits[own->count].pattern = code;
    own->splits[own->count++].drops_gaps = drops_gaps;
    return true;
}

static bool add_word_split(PreTokenizer *own, const char *pattern, bool drops_gaps) {
    own->ends_words = true;
    return add_split(own, pattern, drops_gaps);
}

static bool read_split(PreTokenizer *own, const json_t *part) {
    static const char *const known[][2] = {
        {THEIRS(GPT2), OURS(GPT2)}, {THEIRS(LLAMA3), OURS(LLAMA3)}, {THEIRS(QWEN2), OURS(QWEN2)}};
    const json_t *pattern = json_object_get(part, "pattern");
    const char *regex = part_text(pattern, "Regex", ""), *behavior = part_text(part, "behavior", "");
    if (strcmp(behavior, "Isolated") != 0)
        return refuse_part("a Split with the behavior %.100s", behavior);
    for (int i = 0; i < COUNT_OF(known); i++)
        if (strcmp(regex, known[i][0]) == 0)
            return part_check_keys(part, " pattern behavior ") && add_word_split(own, known[i][1], false);
    return refuse_part("a Split at '%.300s'", part_text(pattern, "String", regex));
}

static bool read_byte_level(PreTokenizer *own, const json_t *part) {
    own->is_byte_level = true;
    own->adds_space = part_flag(part, "add_prefix_space", true);
    if (own->adds_space && own->count)
        return refuse_part("%s after another pre_tokenizer", "add_prefix_space");
    return part_check_keys(part, " add_prefix_space trim_offsets use_regex ") &&
           (!part_flag(part, "use_regex", true) || add_word_split(own, OURS(GPT2), false));
}

static bool read_one(void *context, const json_t *part) {
    PreTokenizer *own = context;
    if (own->is_byte_level)
        return refuse_part("the pre_tokenizer %.100s after ByteLevel", part_type(part));
    if (part_is(part, "ByteLevel"))
        return read_byte_level(own, part);
    if (part_is(part, "Split"))
        return read_split(own, part);
    if (part_is(part, "Digits"))
        return part_check_keys(part, " individual_digits ") &&
               add_split(own, part_flag(part, "individual_digits", false) ? "\\p{N}" : "\\p{N}+", false);
    if (part_is(part, "BertPreTokenizer"))
        return part_check_keys(part, "") && add_word_split(own, BERT, true);
    return refuse_part("the pre_tokenizer %.100s", part_type(part));
}

bool pre_tokenizer_read(const json_t *part, PreTokenizer *pre_tokenizer) {
    *pre_tokenizer = (PreTokenizer){.match = pcre2_match_data_create(1, NULL)};
    return (pre_tokenizer->match || fail("out of memory")) &&
           part_for_each(part, "pretokenizers", read_one, pre_tokenizer);
}

void pre_tokenizer_close(PreTokenizer *pre_tokenizer) {
    for (int i = 0; i < pre_tokenizer->count; i++)
        pcre2_code_free(pre_tokenizer->splits[i].pattern);
    pcre2_match_data_free(pre_tokenizer->match);
}

// Without a match, `*found` is empty and at the end.
static bool find(const pcre2_code *pattern, pcre2_match_data *match, Slice text, Slice *found) {
    const int status =
        pcre2_match(pattern, (PCRE2_SPTR)text.begin, slice_bytes(text), 0, PCRE2_NO_UTF_CHECK, match, NULL);
    const size_t *ends = pcre2_get_ovector_pointer(match);
    *found = status < 0 ? (Slice){text.end, text.end} : (Slice){text.begin + ends[0], text.begin + ends[1]};
    if (status == PCRE2_ERROR_NOMEMORY)
        return fail("out of memory");
    return status >= PCRE2_ERROR_NOMATCH ||
           refuse("a run of like characters is too long to split into words");
}

static bool split_from(const PreTokenizer *own, const WordSplit *step, Slice text, WordTaker *take,
                       void *context) {
    if (step == own->splits + own->count)
        return text.begin == text.end || take(context, text);
    for (Slice found; text.begin < text.end; text.begin = found.end)
        if (!find(step->pattern, own->match, text, &found) ||
            !(step->drops_gaps ||
              split_from(own, step + 1, (Slice){text.begin, found.begin}, take, context)) ||
            !split_from(own, step + 1, found, take, context))
            return false;
    return true;
}

bool pre_tokenize(const PreTokenizer *pre_tokenizer, Slice text, WordTaker *take, void *context) {
    return split_from(pre_tokenizer, pre_tokenizer->splits, text, take, context);
}
