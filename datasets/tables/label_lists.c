#include "datasets/tables/label_lists.h"

#include <fnmatch.h>
#include <string.h>

#include "core/base/notice.h"
#include "datasets/common/names.h"
#include "datasets/common/targets.h"

typedef struct {
    Pool *pool;
    Dictionary spellings; // each label as the cells have it
    int *numbers;         // among those, of each list's in turn
    int count;
} Splitting;

static bool add_label(Splitting *splitting, const char *begin, const char *end, const char *blanks) {
    while (begin < end && strchr(blanks, *begin))
        begin++;
    while (begin < end && strchr(blanks, end[-1]))
        end--;
    if (begin == end)
        return true;
    const int number =
        dictionary_intern(splitting->pool, &splitting->spellings, begin, (size_t)(end - begin));
    return number >= 0 && POOL_APPEND(splitting->pool, splitting->numbers, splitting->count, number);
}

static bool split_quoted(Splitting *splitting, const char *cell) {
    for (const char *end; (cell = strpbrk(cell, "'\"")) && (end = strchr(cell + 1, *cell)); cell = end + 1)
        if (!add_label(splitting, cell + 1, end, " \t"))
            return false;
    return true;
}

// Python prints a list, a tuple or a set in brackets, and NumPy leaves out the commas.
static bool split_cell(Splitting *splitting, const char *cell, const char *separator) {
    const bool is_list = fnmatch("[[({]*[])}]", cell, 0) == 0 && !strpbrk(cell + 1, "[({");
    const char *blanks = is_list ? " \t[](){}" : " \t";
    if (strcmp(cell, "set()") == 0)
        return true;
    if (fnmatch("[[({]['\"]*[])}]", cell, 0) == 0)
        return split_quoted(splitting, cell);
    if (is_list && !strstr(cell, separator))
        separator = strchr(cell, ',') ? "," : cell[1 + strspn(cell + 1, "0123456789 ") + 1] ? separator : " ";
    for (const char *end; (end = strstr(cell, separator)); cell = end + strlen(separator))
        if (!add_label(splitting, cell, end, blanks))
            return false;
    return add_label(splitting, cell, cell + strlen(cell), blanks);
}

static void note_other_separator(const LabelColumn *column, const Names *spellings) {
    for (int i = 0; spellings->count >= column->cells.count - 1 && i < spellings->count; i++)
        if (strpbrk(spellings->names[i], ",;|")) {
            note("%s: '%.100s' counts as one label, since data.label_separator is '%s'", column->path,
                 spellings->names[i], column->separator);
            return;
        }
}

static bool choose_labels(Pool *pool, const LabelColumn *column, const Names *spellings, Names *labels) {
    *labels = column->fixed;
    if (labels->count)
        return true;
    if (!spellings->count)
        return refuse("no row of %s has a label, so there is nothing to learn", column->path);
    return spellings->count <= MOST_CLASSES ? names_sorted(pool, spellings, labels)
                                            : refuse("%s is past the limit of 100,000 labels", column->path);
}

bool label_lists_make(Pool *pool, const LabelColumn *column, LabelLists *lists) {
    Splitting splitting = {.pool = pool};
    lists->ends = POOL_NEW(pool, int, column->cells.count);
    for (int i = 0; lists->ends && i < column->cells.count; i++) {
        if (!split_cell(&splitting, column->cells.names[i], column->separator))
            return false;
        lists->ends[i] = splitting.count;
    }
    const Names spellings = {POOL_NEW(pool, const char *, splitting.spellings.count),
                             splitting.spellings.count};
    for (int i = 0; spellings.names && i < spellings.count; i++)
        spellings.names[i] = splitting.spellings.keys[i].bytes;
    NameIndex labels = {.pool = pool};
    if (!lists->ends || !spellings.names || !choose_labels(pool, column, &spellings, &lists->labels) ||
        !name_index_add_all(&labels, &lists->labels))
        return false;
    note_other_separator(column, &spellings);
    lists->places = splitting.numbers;
    for (int i = 0; i < splitting.count; i++) {
        const char *name = spellings.names[splitting.numbers[i]];
        lists->places[i] = name_index_match(&labels, name, column->path);
        if (lists->places[i] < 0)
            return refuse_unknown_class(column->path, name, &lists->labels, column->owner);
    }
    return true;
}

void label_lists_expand(const LabelLists *lists, float list, float *row) {
    for (int i = 0; i < lists->labels.count; i++)
        row[i] = isnan(list) ? NAN : 0;
    const int number = isnan(list) ? -1 : (int)list;
    for (int at = number > 0 ? lists->ends[number - 1] : 0; number >= 0 && at < lists->ends[number]; at++)
        row[lists->places[at]] = 1;
}
