#include "datasets/tokenizers/bpe.h"

#include "core/base/hash.h"
#include "datasets/tokenizers/byte_level.h"

typedef struct Merge {
    int32_t left, right, merged;
    int32_t rank; // from 1; 0 marks a free slot
} Merge;

static Merge *slot_for(const Bpe *bpe, int32_t left, int32_t right) {
    for (uint64_t place = hash_of((int32_t[]){left, right}, 2 * sizeof left);; place++) {
        Merge *merge = &bpe->merges[place & bpe->merge_mask];
        if (!merge->rank || (merge->left == left && merge->right == right))
            return merge;
    }
}

static bool read_vocabulary(Pool *pool, const json_t *model, Bpe *bpe, Buffer *bytes) {
    const bool ignores_merges = part_flag(model, "ignore_merges", false);
    const char *token = NULL;
    const json_t *value = NULL;
    for (int i = 0; i < COUNT_OF(bpe->byte_ids); i++)
        bpe->byte_ids[i] = bpe->unknown;
    json_object_foreach(json_object_get(model, "vocab"), token, value) {
        int32_t id = 0;
        bool is_spelled = false;
        if (!part_read_id(value, &id) || !byte_level_read(token, bytes, &is_spelled) ||
            (is_spelled && ignores_merges &&
             !token_index_add(pool, &bpe->whole_words, bytes->data, bytes->bytes, id)))
            return false;
        if (is_spelled && bytes->bytes == 1)
            bpe->byte_ids[*(uint8_t *)bytes->data] = id;
    }
    return true;
}

static bool look_up(const json_t *vocabulary, const char *token, size_t bytes, int32_t *id) {
    const json_t *value = json_object_getn(vocabulary, token, bytes);
    return value ? part_read_id(value, id)
                 : refuse("the vocabulary lacks '%.*s'", (int)min64((int64_t)bytes, 100), token);
}

// It is ["a", "b"], or in older files "a b".
static bool read_merge(const json_t *vocabulary, const json_t *item, Buffer *joined, Merge *merge) {
    const char *line = json_string_value(item), *space = line ? strchr(line, ' ') : NULL,
               *left = space ? line : json_string_value(json_array_get(item, 0)),
               *right = space ? space + 1 : json_string_value(json_array_get(item, 1));
    if (!left || !right)
        return refuse("merge %d is not a pair of tokens", merge->rank);
    const size_t left_bytes = space ? (size_t)(space - line) : strlen(left);
    joined->bytes = 0;
    return buffer_add(joined, left, left_bytes) && buffer_add(joined, right, strlen(right)) &&
           look_up(vocabulary, left, left_bytes, &merge->left) &&
           look_up(vocabulary, right, strlen(right), &merge->right) &&
           look_up(vocabulary, joined->data, joined->bytes, &merge->merged);
}

bool bpe_read(Pool *pool, const json_t *model, Bpe *bpe) {
    const json_t *vocabulary = json_object_get(model, "vocab"), *merges = json_object_get(model, "merges");
    const char *unknown = part_text(model, "unk_token", NULL);
    Buffer scratch = {pool};
    *bpe = (Bpe){.unknown = -1, .symbols = {pool}, .queue = {pool}};
    while (bpe->merge_mask < 2 * json_array_size(merges))
        bpe->merge_mask = 2 * bpe->merge_mask + 1;
    if (!part_check_keys(model, " vocab merges unk_token ignore_merges ") ||
        (unknown && !look_up(vocabulary, unknown, strlen(unknown), &bpe->unknown)) ||
        !read_vocabulary(pool, model, bpe, &scratch) ||
        !(bpe->merges = POOL_NEW(pool, Merge, bpe->merge_mask + 1)))
        return false;
    for (size_t i = 0; i < json_array_size(merges); i++) {
        Merge merge = {.rank = (int32_t)i + 1};
        if (!read_merge(vocabulary, json_array_get(merges, i), &scratch, &merge))
            return false;
        *slot_for(bpe, merge.left, merge.right) = merge;
    }
    return true;
}

typedef struct {
    int32_t id;             // -1 once it has merged into the one before
    int32_t previous, next; // -1 at the ends
    const Merge *merge;     // with the next; may be NULL
} Symbol;

// The queue is a binary heap, so that a word of any length takes n log n. Each entry has a merge's rank above
// the place of its left symbol, and is stale once that symbol has another merge.
typedef struct {
    const Bpe *bpe;
    Symbol *symbols;
    uint64_t *queue;
    size_t queued;
} Word;

static void push(Word *word, uint64_t entry) {
    size_t place = word->queued++;
    for (; place && word->queue[(place - 1) / 2] > entry; place = (place - 1) / 2)
        word->queue[place] = word->queue[(place - 1) / 2];
    word->queue[place] = entry;
}

static uint64_t pop(Word *word) {
    uint64_t *queue = word->queue;
    const uint64_t least = queue[0], last = queue[--word->queued];
    size_t place = 0;
    for (size_t child = 1; child < word->queued; place = child, child = 2 * child + 1) {
        child += child + 1 < word->queued && queue[child + 1] < queue[child];
        if (last <= queue[child])
            break;
        queue[place] = queue[child];
    }
    queue[place] = last;
    return least;
}

static void offer_merge(Word *word, int32_t place) {
    Symbol *left = &word->symbols[place];
    const Merge *merge = left->next < 0 ? NULL : slot_for(word->bpe, left->id, word->symbols[left->next].id);
    left->merge = merge && merge->rank ? merge : NULL;
    if (left->merge)
        push(word, (uint64_t)left->merge->rank << 32 | (uint32_t)place);
}

static void merge_all(Word *word) {
    while (word->queued) {
        const uint64_t entry = pop(word);
        const int32_t place = (int32_t)(entry & UINT32_MAX);
        Symbol *left = &word->symbols[place];
        if (!left->merge || left->merge->rank != (int32_t)(entry >> 32))
            continue;
        Symbol *right = &word->symbols[left->next];
        left->id = left->merge->merged;
        left->next = right->next;
        *right = (Symbol){.id = -1};
        if (left->next >= 0)
            word->symbols[left->next].previous = place;
        if (left->previous >= 0)
            offer_merge(word, left->previous);
        offer_merge(word, place);
    }
}

bool bpe_encode(Bpe *bpe, Slice text, Buffer *ids) {
    const size_t bytes = slice_bytes(text);
    const int32_t whole = token_index_find(&bpe->whole_words, text.begin, bytes);
    if (whole >= 0)
        return buffer_add_id(ids, whole);
    // A merge takes one entry from the queue, and adds at most two.
    if (!buffer_reserve(&bpe->symbols, bytes * sizeof(Symbol)) ||
        !buffer_reserve(&bpe->queue, 2 * bytes * sizeof(uint64_t)))
        return false;
    Word word = {bpe, bpe->symbols.data, bpe->queue.data};
    int32_t count = 0;
    for (const char *at = text.begin; at < text.end; at++) {
        word.symbols[count] = (Symbol){bpe->byte_ids[(uint8_t)*at], count - 1, count + 1};
        count += word.symbols[count].id >= 0;
    }
    if (count)
        word.symbols[count - 1].next = -1;
    for (int32_t place = 0; place < count; place++)
        offer_merge(&word, place);
    merge_all(&word);
    for (int32_t place = 0; place < count; place++)
        if (word.symbols[place].id >= 0 && !buffer_add_id(ids, word.symbols[place].id))
            return false;
    return true;
}
