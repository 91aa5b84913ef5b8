#include "datasets/common/names.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "core/base/notice.h"
#include "datasets/common/numeral.h"

enum { EXACT = 'e', COMPOSED = 'c', FOLDED = 'f', NUMBER = 'n' };

// Names that are too long for it are told apart by their start.
typedef struct {
    size_t length;
    char text[LONGEST_NAME + 1];
} Spelling;

static void spell_exactly(const char *name, Spelling *spelling) {
    spelling->text[0] = EXACT;
    spelling->length = 1 + strnlen(name, LONGEST_NAME);
    memcpy(spelling->text + 1, name, spelling->length - 1);
}

static bool is_ascii(Key text) {
    for (size_t i = 0; i < text.length; i++)
        if (text.bytes[i] & 0x80)
            return false;
    return true;
}

Key name_composed(Key name, ComposedName *room) {
    const utf8proc_option_t form = UTF8PROC_STABLE | UTF8PROC_COMPOSE;
    if (is_ascii(name))
        return name;
    const int64_t characters = utf8proc_decompose((const uint8_t *)name.bytes, (int64_t)name.length,
                                                  room->characters, LONGEST_NAME, form),
                  bytes = characters < 0 || characters > LONGEST_NAME
                              ? -1
                              : utf8proc_reencode(room->characters, characters, form);
    return bytes < 0 ? name : (Key){(const char *)room->characters, (size_t)bytes};
}

static void spell_composed(const char *name, Spelling *spelling) {
    ComposedName room;
    spell_exactly(name_composed((Key){name, strlen(name)}, &room).bytes, spelling);
    spelling->text[0] = is_ascii((Key){name, strlen(name)}) ? EXACT : COMPOSED;
}

static void replace_no_break_spaces(Spelling *spelling) {
    size_t kept = 0;
    for (size_t i = 0; i < spelling->length; i++) {
        const bool is_space = i + 1 < spelling->length && memcmp(spelling->text + i, "\xc2\xa0", 2) == 0;
        spelling->text[kept++] = (char)(is_space ? ' ' : spelling->text[i]);
        i += is_space;
    }
    spelling->length = kept;
}

static void spell_loosely(const char *name, Spelling *spelling) {
    Numeral numeral;
    if (numeral_read(name, &numeral) && fabs(numeral.value) < 1e15) { // longer codes would lose digits
        spelling->length =
            (size_t)snprintf(spelling->text, sizeof spelling->text, "%c%.15g", NUMBER, numeral.value + 0.0);
        return;
    }
    spell_composed(name, spelling);
    replace_no_break_spaces(spelling);
    unsigned char *text = (unsigned char *)spelling->text;
    text[0] = FOLDED;
    for (size_t i = 1; i < spelling->length; i++) // accented capitals lie 32 below their small letters too
        text[i] = text[i - 1] == 0xc3 && text[i] < 0x9f ? text[i] + 32 : (unsigned char)tolower(text[i]);
}

// Its number, or -1.
static int find_spelling(const NameIndex *index, const Spelling *spelling) {
    return index->places ? dictionary_find(&index->spellings, spelling->text, spelling->length) : -1;
}

static bool add_spelling(NameIndex *index, const Spelling *spelling) {
    int found = find_spelling(index, spelling), count = index->spellings.count;
    if (found < 0)
        return POOL_APPEND(index->pool, index->places, count, index->list.count) &&
               dictionary_add(index->pool, &index->spellings, spelling->text, spelling->length);
    assert(index->places);
    if (spelling->text[0] == FOLDED || spelling->text[0] == NUMBER)
        index->places[found] = -1;
    return true;
}

bool name_index_add(NameIndex *index, const char *name) {
    Spelling exact, composed, loose;
    spell_exactly(name, &exact);
    spell_composed(name, &composed);
    spell_loosely(name, &loose);
    return add_spelling(index, &exact) && add_spelling(index, &composed) && add_spelling(index, &loose) &&
           POOL_APPEND(index->pool, index->list.names, index->list.count, name);
}

bool name_index_add_all(NameIndex *index, const Names *names) {
    for (int i = 0; i < names->count; i++)
        if (!name_index_add(index, names->names[i]))
            return false;
    return true;
}

static int find_exactly(const NameIndex *index, const char *name) {
    Spelling spelling;
    spell_exactly(name, &spelling);
    int found = find_spelling(index, &spelling);
    if (found < 0) {
        spell_composed(name, &spelling);
        found = find_spelling(index, &spelling);
    }
    return found < 0 ? -1 : index->places[found];
}

int name_index_find(const NameIndex *index, const char *name) {
    const int exact = find_exactly(index, name);
    if (exact >= 0)
        return exact;
    Spelling spelling;
    spell_loosely(name, &spelling);
    const int found = find_spelling(index, &spelling);
    return found < 0 ? -1 : index->places[found];
}

// As programs write one: 38, or 38.0 in a column of floats.
static bool is_plain_whole(const char *name) {
    name += *name == '-';
    const size_t digits = strspn(name, "0123456789");
    return digits && (*name != '0' || digits == 1) &&
           (!name[digits] || (strchr(".,", name[digits]) && strcmp(name + digits + 1, "0") == 0));
}

static bool differ_only_in_mark(const char *a, const char *b) {
    for (; *a && *b && (*a == *b || (strchr(".,", *a) && strchr(".,", *b))); b++)
        a++;
    return *a == *b;
}

int name_index_match(NameIndex *index, const char *name, const char *path) {
    const int place = name_index_find(index, name);
    const char *known = place < 0 ? name : index->list.names[place];
    if (!index->has_noted && !differ_only_in_mark(name, known) &&
        !(is_plain_whole(name) && is_plain_whole(known)) && numeral_read(name, &(Numeral){0})) {
        index->has_noted = true;
        note("%s: '%.100s' is taken for the model's '%.100s', which is the same number", path, name, known);
    }
    return place;
}

bool name_index_merge(NameIndex *index, const char *name) {
    return find_exactly(index, name) >= 0 || name_index_add(index, name);
}

bool names_distinct(Pool *pool, const Names *names, Names *distinct) {
    NameIndex index = {.pool = pool};
    bool are_whole = true;
    for (int i = 0; i < names->count; i++)
        are_whole = are_whole && (!*names->names[i] || is_plain_whole(names->names[i]));
    for (int i = 0; i < names->count; i++)
        if (!(are_whole && name_index_find(&index, names->names[i]) >= 0) &&
            !name_index_merge(&index, names->names[i]))
            return false;
    *distinct = index.list;
    return true;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int by_value(const void *a, const void *b) {
    Numeral first, second;
    numeral_read(*(const char *const *)a, &first);
    numeral_read(*(const char *const *)b, &second);
    return first.value != second.value ? (first.value > second.value ? 1 : -1) : by_name(a, b);
}

bool names_sorted(Pool *pool, const Names *names, Names *sorted) {
    Names distinct;
    bool numbers = true;
    if (!names_distinct(pool, names, &distinct))
        return false;
    *sorted = (Names){distinct.names};
    for (int i = 0; i < distinct.count; i++)
        if (*distinct.names[i]) {
            numbers = numbers && numeral_read(distinct.names[i], &(Numeral){0});
            sorted->names[sorted->count++] = distinct.names[i];
        }
    if (sorted->count)
        qsort(sorted->names, (size_t)sorted->count, sizeof *sorted->names, numbers ? by_value : by_name);
    return true;
}

bool names_numbered(Pool *pool, int count, Names *names) {
    *names = (Names){POOL_NEW(pool, const char *, count), count};
    for (int i = 0; names->names && i < count; i++)
        if (!(names->names[i] = pool_format(pool, "%d", i)))
            return false;
    return names->names != NULL;
}

bool names_equal(const Names *a, const Names *b) {
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = strcmp(a->names[i], b->names[i]) == 0;
    return same;
}
