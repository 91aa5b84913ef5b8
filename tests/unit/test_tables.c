#include "tests/unit/unit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "datasets/common/numeral.h"
#include "datasets/tables/dates.h"
#include "datasets/tables/rows.h"
#include "tests/unit/dice.h"

static char pick(Dice *dice, const char *characters) {
    return characters[roll(dice, (int)strlen(characters))];
}

static char *put_some(Dice *dice, char *to, const char *characters, int most) {
    for (int left = roll(dice, most + 1); left > 0; left--)
        *to++ = pick(dice, characters);
    *to = '\0';
    return to;
}

static void numerals_agree_with_strtod(void **state) {
    (void)state;
    Dice dice = {1};
    int numbers = 0;
    for (int i = 0; i < 100000; i++) {
        char text[80], *end = put_some(&dice, text, "+-", 1), *read = NULL;
        end = put_some(&dice, end, "00123456789", i % 4 ? 4 : 24);
        end = put_some(&dice, end, ".", 1);
        end = put_some(&dice, end, "00123456789", i % 3 ? 6 : 24);
        if (roll(&dice, 2))
            put_some(&dice, put_some(&dice, put_some(&dice, end, "eE", 1), "+-", 1), "0123", 3);
        double expected = strtod(text, &read);
        Numeral numeral, with_comma;
        assert_int_equal(numeral_read(text, &numeral), *text && !*read);
        if (!*text || *read)
            continue;
        numbers++;
        assert_true(numeral.value == expected || fabs(numeral.value - expected) <= 0x1p-51 * fabs(expected));
        char *point = strchr(text, '.');
        assert_int_equal(numeral.decimal, point ? '.' : 0);
        if (point)
            *point = ',';
        assert_true(numeral_read(text, &with_comma) && with_comma.value == numeral.value);
    }
    assert_true(numbers > 50000);
}

static void numerals_tell_how_their_marks_are_meant(void **state) {
    (void)state;
    static const struct {
        const char *text;
        Numeral is;
    } cases[] = {
        {"1,234.5", {1234.5, '.', true}},
        {"-1.234.567", {-1234567, ',', true}},
        {"1 234,5", {1234.5, ','}},
        {"1'234", {1234}},
        {"12\u202f345", {12345}},
        {"1,250", {1.25, ',', false, true}},
        {"\u22121,250", {-1.25, ',', false, true}},
        {"1.250\u00a0", {1.25, '.', false, true}},
        {"0,250", {0.25, ','}},
        {"1234.250", {1234.25, '.'}},
        {"1.250e3", {1250, '.'}},
    };
    static const char *const words[] = {"nan",   "inf",     "0x10", "1 2", "1,23,456",
                                        "1.2.3", "1,234,5", "5%",   "3-4"};
    Numeral numeral;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_true(numeral_read(cases[i].text, &numeral) && numeral.value == cases[i].is.value);
        assert_int_equal(numeral.decimal, cases[i].is.decimal);
        assert_int_equal(numeral.grouped, cases[i].is.grouped);
        assert_int_equal(numeral.doubtful, cases[i].is.doubtful);
    }
    for (int i = 0; i < COUNT_OF(words); i++)
        assert_false(numeral_read(words[i], &numeral));
}

static void the_longest_numeral_has_room_for_its_sign(void **state) {
    (void)state;
    char text[402];
    for (int length = 398; length < (int)sizeof text; length++) {
        Numeral numeral = {0};
        snprintf(text, sizeof text, "%0*d", length, 7);
        assert_int_equal(numeral_read(text, &numeral), length < 400);
        assert_true(numeral.value == (length < 400 ? 7 : 0));
    }
}

enum { WIDTH = 3, LONGEST_CELL = 12 };

// The same dice give the same cell again, to compare with.
static void make_cell(Dice *dice, char *cell) {
    *cell = pick(dice, "ab\",");
    char *end = put_some(dice, cell + 1, "abc \",\n", LONGEST_CELL - 3);
    end[0] = pick(dice, "ab\",");
    end[1] = '\0';
}

static void write_cell(FILE *out, Dice *style, const char *cell, const char *line_end) {
    bool quoted = strpbrk(cell, "\",\n") || roll(style, 2);
    fprintf(out, "%*s%s", roll(style, 2), "", quoted ? "\"" : "");
    for (; *cell; cell++)
        fputs(*cell == '"' ? "\"\"" : *cell == '\n' ? line_end : (char[]){*cell, 0}, out);
    fprintf(out, "%s%*s", quoted ? "\"" : "", roll(style, 2), "");
}

static void check_rows(Rows *rows, Dice cells, int count) {
    int64_t line = 1;
    for (int row = 0; row < count; row++, line++) {
        assert_int_equal(rows_next(rows), ROW_READ);
        assert_int_equal(rows->line, line);
        assert_int_equal(rows->count, WIDTH);
        for (int i = 0; i < WIDTH; i++) {
            char cell[LONGEST_CELL];
            make_cell(&cells, cell);
            assert_string_equal(rows->cells[i].text, cell);
            assert_int_equal(rows->cells[i].length, strlen(cell));
            for (const char *at = cell; *at; at++)
                line += *at == '\n';
        }
    }
    assert_int_equal(rows_next(rows), ROW_END);
}

// Writes `count` rows, and reads them with the first read cut after each number of bytes in `cuts`.
static void write_and_split(uint64_t seed, int count, Range cuts) {
    const char *line_end = (const char *const[]){"\n", "\r\n", "\r"}[seed % 3];
    char path[64], cell[LONGEST_CELL];
    FILE *out = fdopen(memfd_create("table", 0), "w");
    assert_non_null(out);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(out));
    Dice cells = {seed}, style = {~seed};
    for (int i = 1; i <= count * WIDTH; i++) {
        make_cell(&cells, cell);
        write_cell(out, &style, cell, line_end);
        fputs(i % WIDTH ? "," : i < count * WIDTH || seed % 2 ? line_end : "", out);
    }
    fflush(out);
    for (int64_t cut = cuts.begin; cut < cuts.end; cut++) {
        TextFile stream = {0};
        Rows rows = {path, &stream};
        rows_set_separator(&rows, ',');
        assert_ok(text_file_open(&stream, &(TextOrigin){.name = path}) && rows_fill(&rows, cut));
        check_rows(&rows, (Dice){seed}, count);
        rows_free(&rows);
        text_file_close(&stream);
    }
    fclose(out);
}

static void rows_survive_a_cut_at_any_byte(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 18; seed++)
        write_and_split(seed, 3, (Range){1, 120});
}

static void rows_survive_many_reads(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 3; seed++)
        write_and_split(seed, 25000, (Range){1, 2});
}

static void any_text_splits_into_cells_that_end(void **state) {
    (void)state;
    Dice dice = {2};
    for (int i = 0; i < 20000; i++) {
        char text[24];
        int64_t bytes = put_some(&dice, text, "a \t\"\",,\r\n", 20) - text, count = 0;
        Rows rows = {"text"};
        rows_set_separator(&rows, pick(&dice, ", \t"));
        assert_ok(rows_give(&rows, text, bytes, roll(&dice, 2)));
        while (rows_next_any(&rows) == ROW_READ) {
            assert_true(++count <= bytes);
            for (const Cell *cell = rows.cells; cell < rows.cells + rows.count; cell++)
                assert_int_equal(strlen(cell->text), cell->length);
        }
        rows_free(&rows);
    }
}

static void seconds_agree_with_timegm(void **state) {
    (void)state;
    Dice dice = {7};
    for (int i = 0; i < 20000; i++) {
        const int reach = i % 2 ? 9999 : 40;
        struct tm time = {.tm_year = roll(&dice, 19999) - 9999 - 1900};
        int *const parts[] = {&time.tm_mon, &time.tm_mday, &time.tm_hour, &time.tm_min, &time.tm_sec};
        for (int part = 0; part < COUNT_OF(parts); part++)
            *parts[part] = roll(&dice, 2 * reach) - reach;
        const int64_t seconds = seconds_since_1970(&time);
        assert_int_equal(seconds, timegm(&time));
    }
}

int test_tables(void) {
    const struct CMUnitTest tables[] = {
        cmocka_unit_test(numerals_agree_with_strtod),
        cmocka_unit_test(numerals_tell_how_their_marks_are_meant),
        cmocka_unit_test(the_longest_numeral_has_room_for_its_sign),
        cmocka_unit_test(seconds_agree_with_timegm),
        cmocka_unit_test(rows_survive_a_cut_at_any_byte),
        cmocka_unit_test(rows_survive_many_reads),
        cmocka_unit_test(any_text_splits_into_cells_that_end),
    };
    return cmocka_run_group_tests(tables, NULL, NULL);
}
