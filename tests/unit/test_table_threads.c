// Random awkward tables must give the same entry on one thread as on several, wherever their pieces end.
#include "tests/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/json.h"
#include "datasets/tables/table_writer.h"
#include "tests/unit/dice.h"

enum { ID, GROUP, TIME, NUMBER, LATE, CATEGORY, DATE, TEXT, WEIGHT, TARGET, COLUMNS };

enum { TELLING_ROW = 80 }; // after the calm ones, it alone shows a decimal mark or the order of dates

static const char *const names[COLUMNS] = {"key",  "shop", "time", "x", "late",
                                           "kind", "day",  "text", "w", "y"};

#define CHOOSE(dice, ...) \
    ((const char *[]){__VA_ARGS__})[roll(dice, COUNT_OF(((const char *[]){__VA_ARGS__})))]

typedef struct {
    Dice dice;
    FILE *file;
    char separator;
    const char *line_end;
    bool has[COLUMNS];
    int rarity;    // of odd cells and rows
    int calm_rows; // which have none, and nothing in the late column
    int late_kind;
    bool has_slashes; // in its dates
} Maker;

static bool is_odd(Maker *maker, int row) {
    return row >= maker->calm_rows && roll(&maker->dice, maker->rarity) == 0;
}

static void put_late_cell(Maker *maker, int row) {
    Dice *dice = &maker->dice;
    const char *const cells[] = {CHOOSE(dice, "red", "blue", "7"), CHOOSE(dice, "3", "12", "1.250"),
                                 row < maker->calm_rows + 60 ? "1.250" : "40",
                                 CHOOSE(dice, "1", "\"1,250\"", "\"0,5\""),
                                 CHOOSE(dice, "1", "2", "3", "-999")};
    if (row == maker->calm_rows + TELLING_ROW && maker->late_kind == 2)
        fputs("0.5", maker->file);
    else if (row >= maker->calm_rows && roll(dice, 8) == 0)
        fputs(cells[is_odd(maker, row) ? roll(dice, COUNT_OF(cells)) : maker->late_kind], maker->file);
}

static void put_text(Maker *maker, int row) {
    Dice *dice = &maker->dice;
    fputc('"', maker->file);
    for (int left = roll(dice, 5 + row / 40); left > 0; left--)
        fprintf(maker->file, "%s%d%s", CHOOSE(dice, "w", "W", "\xc3\xa9"), roll(dice, 1 + row),
                CHOOSE(dice, " ", " ", " ", ",", "\"\"", "\n", "\r\n", "\r", ",\"\"\n"));
    fputc('"', maker->file);
}

static void put_cell(Maker *maker, int column, int row) {
    Dice *dice = &maker->dice;
    FILE *file = maker->file;
    if (column == LATE)
        put_late_cell(maker, row);
    else if (is_odd(maker, row) && roll(dice, 2))
        fputs(CHOOSE(dice, "", "", "NA", "-999", "oops", "5\" nail", "-1", " \"7\" ", "\"a\"b", "1e99",
                     "\"2,5\""),
              file);
    else if (column == ID)
        fprintf(file, "%sr%d", CHOOSE(dice, "", "", "\xc2\xa0"), row % 30);
    else if (column == GROUP || column == CATEGORY)
        fprintf(file, roll(dice, 2) ? "c%d" : "\"c\n%d\"", roll(dice, 2 + row / 20));
    else if (column == TIME)
        fprintf(file, "2024-03-%02d %02d:00", 1 + row / 24 % 28, row % 24);
    else if (column == NUMBER || column == WEIGHT)
        fprintf(file, maker->has[LATE] ? "%d%d" : "%d.%d", roll(dice, 20), roll(dice, 100));
    else if (column == DATE)
        fprintf(file, maker->has_slashes ? "%d/%d/2024" : "%d.%d.2024",
                row == maker->calm_rows + TELLING_ROW ? 25 : 1 + roll(dice, 12), 1 + roll(dice, 12));
    else if (column == TEXT)
        put_text(maker, row);
    else
        fprintf(file, "%d", roll(dice, 2 + row / 100));
}

// A row of -1 is the header, and one of -2 is empty.
static void put_row(Maker *maker, int row) {
    for (int column = 0; column < COLUMNS; column++) {
        if (!maker->has[column])
            continue;
        if (row >= 0)
            put_cell(maker, column, row);
        else if (row == -1)
            fputs(names[column], maker->file);
        if (column != TARGET)
            fputc(maker->separator, maker->file);
    }
    fputs(is_odd(maker, row) ? CHOOSE(&maker->dice, "\n", "\r", "\r\n", ",extra\n", "\n\n") : maker->line_end,
          maker->file);
}

static void put_table(Maker *maker, int rows) {
    put_row(maker, -1);
    for (int row = 0; row < rows; row++) {
        while (is_odd(maker, row))
            put_row(maker, roll(&maker->dice, 4) ? -2 : -1);
        put_row(maker, row);
    }
    if (roll(&maker->dice, 4) == 0)
        fputs(CHOOSE(&maker->dice, "Total,1", "\"open", "\n\n", "\r", "\xc3"), maker->file);
}

// All that a preparation leaves behind, or its error.
static const char *prepare(Pool *pool, const TableRequest *how, bool skips, bool *went_through) {
    Preparation out = {.file = {"memory", .descriptor = memfd_create("entry", 0)},
                       .problems = {pool, .skips = true},
                       .notes = {pool}};
    hash_start(&out.content);
    hash_start(&out.stored);
    const bool ok = table_write(how, skips, &out);
    *went_through = out.details != NULL;
    close(out.file.descriptor);
    return json_to_text(pool, json_pack("[s, I, I, I, o, o, o?]", ok ? "" : error_last()->message,
                                        (json_int_t)hash_value(&out.content),
                                        (json_int_t)hash_value(&out.stored), (json_int_t)out.problems.count,
                                        json_from_names(out.problems.messages, out.problems.message_count),
                                        json_from_names(out.notes.texts, out.notes.count), out.details));
}

// Returns whether the table could be prepared.
static bool compare_threads(Maker *maker, const char *path) {
    Dice *dice = &maker->dice;
    const bool *has = maker->has, is_series = has[TIME] || (!has[TEXT] && roll(dice, 6) == 0),
               skips = roll(dice, 8) > 0;
    const TableSettings settings = {
        .id = has[ID] ? names[ID] : NULL,
        .weight = has[WEIGHT] ? names[WEIGHT] : NULL,
        .text = has[TEXT] ? names[TEXT] : NULL,
        .texts = {{.lowercase = roll(dice, 2)}, .context = 4 + roll(dice, 20)},
        .missing = roll(dice, 4) ? (MissingWords){0}
                                 : (MissingWords){true, {(const char *[]){"-999"}, 1}, (double[]){-999}}};
    const TargetRequests targets = {{{.names = {(const char *[]){names[TARGET]}, 1},
                                      .kind = is_series || roll(dice, 2) ? TARGET_NUMBERS : TARGET_CLASS}},
                                    1};
    const Node list = {NODE_LIST, .items = (Node *[]){&(Node){NODE_SCALAR, names[GROUP]}}, .count = 1};
    const Node *group = has[GROUP] ? &list : NULL;
    const SeriesSettings series = {
        .window = 2, .horizon = 1, .group = group, .time = has[TIME] ? "time" : "none"};
    TableRequest how = {.origin = {.name = "table", .path = path},
                        .settings = &settings,
                        .requests = &targets,
                        .series = is_series ? &series : NULL,
                        .group = is_series ? NULL : group,
                        .keeps_columns = true,
                        .threads = 1};
    Pool pool = {0};
    bool went_through = false;
    const char *expected = prepare(&pool, &how, skips, &went_through);
    for (int turn = 0; turn < 2; turn++) {
        how.threads = 2 + roll(dice, 3);
        how.piece_bytes = 2 + roll(dice, turn ? 600 : 150);
        const char *found = prepare(&pool, &how, skips, &went_through);
        assert_ok(expected && found);
        assert_ok(strcmp(found, expected) == 0 || fail("seed %d, in pieces of %d:\n%.900s\n%.900s",
                                                       (int)dice->key, how.piece_bytes, found, expected));
    }
    pool_free(&pool);
    return went_through;
}

static void threads_prepare_what_one_does(void **state) {
    (void)state;
    const char *asked = getenv("TABLE_SEEDS");
    const int seeds = asked ? (int)strtol(asked, NULL, 10) : is_sanitized() ? 30 : 120;
    int prepared = 0;
    for (int seed = 0; seed < seeds; seed++) {
        Maker maker = {{(uint64_t)seed}, fdopen(memfd_create("table", 0), "w")};
        Dice *dice = &maker.dice;
        maker.separator = *CHOOSE(dice, ",", ",", ";", "\t");
        maker.line_end = CHOOSE(dice, "\n", "\r\n", "\r");
        for (int column = 0; column < COLUMNS; column++) // a late column needs many rows, so those are narrow
            maker.has[column] = column != LATE && seed % 3 && roll(dice, 3) == 0;
        maker.has[TARGET] = maker.has[NUMBER] = true;
        maker.has[LATE] = seed % 3 == 0;
        maker.has[DATE] |= seed % 18 == 0;
        maker.has[TIME] &= !maker.has[TEXT];
        maker.rarity = 10 << roll(dice, 5);
        maker.calm_rows = maker.has[LATE] ? 1000 : 30; // the first 1,000 decide what a column holds
        maker.late_kind = seed % 2 ? 2 : roll(dice, 5);
        maker.has_slashes = roll(dice, 4);
        put_table(&maker, maker.calm_rows + TELLING_ROW + 1 + roll(dice, 200));
        fflush(maker.file);
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(maker.file));
        prepared += compare_threads(&maker, path);
        fclose(maker.file);
    }
    assert_in_range(prepared, seeds / 2, seeds - 1);
}

int test_table_threads(void) {
    const struct CMUnitTest table_threads[] = {cmocka_unit_test(threads_prepare_what_one_does)};
    return cmocka_run_group_tests(table_threads, NULL, NULL);
}
