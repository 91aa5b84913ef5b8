#include "core/report/confusion_text.h"

#include <string.h>

#include "core/base/text.h"
#include "core/report/terminal.h"
#include "core/report/worst_cells.h"

typedef struct {
    FILE *out;
    const json_t *names, *counts;
    int classes;
} Matrix;

static int64_t count_at(const Matrix *matrix, int actual, int predicted) {
    return json_integer_value(
        json_array_get(json_array_get(matrix->counts, (size_t)actual), (size_t)predicted));
}

static void print_name(const Matrix *matrix, int number, const char *after) {
    print_plain(matrix->out, json_string_value(json_array_get(matrix->names, (size_t)number)));
    fputs(after, matrix->out);
}

// Columns go by letter, because names can be of any length and may be numbers themselves.
static void print_matrix(const Matrix *matrix, int width) {
    fputs("\nconfusion: a row for each true class, a column for each predicted one\n", matrix->out);
    for (int predicted = 0; predicted < matrix->classes; predicted++)
        fprintf(matrix->out, "%*c", width, 'A' + predicted);
    fputc('\n', matrix->out);
    for (int actual = 0; actual < matrix->classes; actual++) {
        for (int predicted = 0; predicted < matrix->classes; predicted++) {
            int64_t count = count_at(matrix, actual, predicted);
            fprintf(matrix->out, "%*s", width, count ? format_count(count).text : ".");
        }
        fprintf(matrix->out, "  %c: ", 'A' + actual);
        print_name(matrix, actual, "\n");
    }
}

static void print_commonest(const Matrix *matrix) {
    enum { SHOWN = 20 };
    BadCell top[SHOWN] = {0};
    for (int actual = 0; actual < matrix->classes; actual++)
        for (int predicted = 0; predicted < matrix->classes; predicted++)
            if (actual != predicted)
                keep_worst(top, SHOWN,
                           (BadCell){(double)count_at(matrix, actual, predicted), actual, predicted});
    if (top->badness > 0)
        fputs("\nthe commonest confusions; --json has the whole matrix\n", matrix->out);
    for (int i = 0; i < SHOWN && top[i].badness > 0; i++) {
        fprintf(matrix->out, "%9s  ", format_count((int64_t)top[i].badness).text);
        print_name(matrix, top[i].actual, " taken for ");
        print_name(matrix, top[i].predicted, "\n");
    }
}

void confusion_print(FILE *out, const json_t *names, const json_t *counts) {
    enum { LETTERS = 26, WIDEST = 110 };
    Matrix matrix = {out, names, counts, (int)json_array_size(names)};
    int64_t largest = 0;
    for (int i = 0; i < matrix.classes * matrix.classes; i++)
        largest = max64(largest, count_at(&matrix, i / matrix.classes, i % matrix.classes));
    int width = (int)max64(4, (int64_t)strlen(format_count(largest).text) + 2);
    if (matrix.classes <= LETTERS && matrix.classes * width <= WIDEST)
        print_matrix(&matrix, width);
    else
        print_commonest(&matrix);
}
