#include "core/base/dictionary.h"

#include <string.h>

#include "core/base/hash.h"

// Where the key lies or would go, and its number or -1. To a copy, a later key's slot is still empty.
static int32_t *slot_for(const Dictionary *dictionary, const char *key, size_t length, int *number) {
    for (uint64_t place = hash_of(key, length);; place++) {
        int32_t *slot = &dictionary->slots[place & (uint64_t)(dictionary->slot_count - 1)];
        const int32_t held = __atomic_load_n(slot, __ATOMIC_RELAXED);
        *number = held <= dictionary->count ? held - 1 : -1;
        if (*number < 0 || (dictionary->keys[*number].length == length &&
                            memcmp(dictionary->keys[*number].bytes, key, length) == 0))
            return slot;
    }
}

int dictionary_find(const Dictionary *dictionary, const char *key, size_t length) {
    int number = -1;
    if (dictionary->count)
        slot_for(dictionary, key, length, &number);
    return number;
}

static void place_key(Dictionary *dictionary, int number) {
    const Key *key = &dictionary->keys[number];
    __atomic_store_n(slot_for(dictionary, key->bytes, key->length, &(int){0}), number + 1, __ATOMIC_RELAXED);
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
        place_key(dictionary, i);
    return true;
}

bool dictionary_add(Pool *pool, Dictionary *dictionary, const char *key, size_t length) {
    char *copy = pool_alloc(pool, length + 1, 1);
    if (!copy || !make_room(pool, dictionary) ||
        !POOL_APPEND(pool, dictionary->keys, dictionary->count, ((Key){memcpy(copy, key, length), length})))
        return false;
    place_key(dictionary, dictionary->count - 1);
    return true;
}

int dictionary_intern(Pool *pool, Dictionary *dictionary, const char *key, size_t length) {
    const int found = dictionary_find(dictionary, key, length);
    if (found >= 0)
        return found;
    return dictionary_add(pool, dictionary, key, length) ? dictionary->count - 1 : -1;
}
