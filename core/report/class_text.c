#include "core/report/class_text.h"

#include <math.h>

#include "core/base/text.h"
#include "core/report/terminal.h"

typedef struct {
    const char *key, *heading;
    enum { COUNT, SHARE, AREA } form;
    int width;
} ClassColumn;

static const ClassColumn columns[] = {
    {"samples", "samples", COUNT, 9},
    {"pixels", "pixels", COUNT, 13},
    {"boxes", "boxes", COUNT, 9},
    {"recall", "recall", SHARE, 9},
    {"precision", "precision", SHARE, 9},
    {"f1", "F1", SHARE, 9},
    {"iou", "IoU", SHARE, 9},
    {"auc", "AUC", AREA, 9},
    {"ap", "AP", SHARE, 9},
    {"ap50", "AP50", SHARE, 9},
};

static ShortText cell_text(const ClassColumn *column, double value) {
    if (isnan(value))
        return (ShortText){"-"};
    return column->form == COUNT   ? format_count(llround(value))
           : column->form == SHARE ? format_percent(value)
                                   : format_short("%.4f", value);
}

static void print_row(FILE *out, const json_t *own, bool is_heading) {
    for (const ClassColumn *column = columns; column < columns + COUNT_OF(columns); column++)
        if (json_object_get(own, column->key))
            fprintf(out, "%*s ", column->width,
                    is_heading ? column->heading : cell_text(column, json_real_at(own, column->key)).text);
    fputc(' ', out);
    print_plain(out, is_heading ? "class" : json_text_at(own, "label"));
    fputc('\n', out);
}

void classes_print(FILE *out, const json_t *classes) {
    for (size_t i = 0; i < json_array_size(classes); i++) {
        if (i == 0) {
            fputc('\n', out);
            print_row(out, json_array_get(classes, 0), true);
        }
        print_row(out, json_array_get(classes, i), false);
    }
}
