#include "core/report/precision_text.h"

#include "core/base/text.h"
#include "core/report/terminal.h"

void precisions_print(FILE *out, const json_t *classes) {
    fprintf(out, "\n%9s %9s %9s  class\n", "boxes", "AP", "AP50");
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const json_t *own = json_array_get(classes, i);
        const int64_t boxes = field_integer(own, "boxes");
        fprintf(out, "%9s %9s %9s  ", format_count(boxes).text,
                boxes ? format_percent(field_real(own, "ap")).text : "-",
                boxes ? format_percent(field_real(own, "ap50")).text : "-");
        print_plain(out, field_text(own, "label"));
        fputc('\n', out);
    }
}
