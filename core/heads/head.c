#include "core/heads/head.h"

bool read_missing_rule(const Option *option, Node *node, void *value) {
    int choice = 0;
    bool ok = read_choice(option, node, &choice);
    *(bool *)value = choice;
    return ok;
}

double sheet_score(ScoreSheet sheet, const char *name) {
    const json_t *value = json_object_get(sheet.fields, format_short("%s%s", sheet.prefix, name).text);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *against_baseline(double error, double baseline_error) {
    const double hardly = 0.98, rounding = 1e-9;
    if (!(baseline_error > 0 && error >= hardly * baseline_error))
        return NULL;
    return error >= baseline_error * (1 - rounding) ? "no better than" : "hardly better than";
}
