#include "core/base/dictionary.h"

#include <string.h>

#include "core/base/hash.h"

static int32_t *slot_for(const Dictionary *dictionary, const char *key, size_t length) {
    for (uint64_t place = hash_of(key, length);; place++) {
        int32_t *slot = &dictionary->slots[place & (uint64_t)(dictionary->slot_count - 1)];
        if (!*slot || (dictionary->keys[*slot - 1].length == length &&
                       memcmp(dictionary->keys[*slot - 1].bytes, key, length) == 0))
            return slot;
    }
}

int dictionary_find(const Dictionary *dictionary, const char *key, size_t length) {
    return dictionary->count ? *slot_for(dictionary, key, length) - 1 : -1;
}

static bool make_room(Pool *pool, Dictionary *dictionary) {
    if (dictionary->slot_count > (int64_t)2 * (dictionary->count + 1))
        return true;
    int64_t slot_count = max64(8, 2 * dictionary->slot_count);
    int32_t *slots = POOL_NEW(pool, int32_t, slot_count);
    if (!slots)
        return false;
    dictionary->slots = slots;
    dictionary->slot_count = slot_count;
    for (int i = 0; i < dictionary->count; i++)
        *slot_for(dictionary, dictionary->keys[i].bytes, dictionary->keys[i].length) = i + 1;
    return true;
}

bool dictionary_add(Pool *pool, Dictionary *dictionary, const char *key, size_t length) {
    char *copy = pool_alloc(pool, length + 1, 1);
    if (!copy || !make_room(pool, dictionary) ||
        !POOL_APPEND(pool, dictionary->keys, dictionary->count, ((Key){memcpy(copy, key, length), length})))
        return false;
    *slot_for(dictionary, key, length) = dictionary->count;
    return true;
}
