#include "cmd/check/data.h"

#include <math.h>

#include "core/report/terminal.h"
#include "datasets/dataset/classes.h"

// The place of the first target that has classes to count, or -1. A vocabulary is too long to list.
static int counted_target(const Schema *schema) {
    for (int target = 0; target < schema->targets; target++)
        if (schema_target(schema, target)->codec.kind == CODEC_CATEGORIES)
            return target;
    return -1;
}

static Names listed_classes(const Schema *schema) {
    return counted_target(schema) < 0 ? (Names){0}
                                      : field_classes(schema_target(schema, counted_target(schema)));
}

// Fractions of a class add up to its count.
static bool add_split(Event *event, json_t *splits, const Data *data, const char *name, const Split *split) {
    const Names classes = listed_classes(&data->dataset.schema);
    double *totals = POOL_NEW(data->pool, double, 2 * (int64_t)classes.count);
    if (!totals || (classes.count && !classes_count(split, counted_target(&data->dataset.schema),
                                                    classes.count, totals, totals + classes.count)))
        return false;
    Event entry = {json_pack("{s:s, s:I}", "split", name, "samples", (json_int_t)split->count)};
    json_t *counts = json_array();
    for (int i = 0; i < classes.count; i++)
        event_append(event, counts, json_integer(llround(totals[i])));
    event_text(&entry, "path", split->source->name);
    event_value(&entry, "class_counts", counts);
    event_append(event, splits, event_adopt(event, entry));
    return true;
}

static json_t *describe_column(const Column *column, const Normalisation *inputs, int64_t feature) {
    json_t *entry = json_pack("{s:s, s:s}", "name", column->name, "type", column_roles[column->role]);
    if (column_is_input(column->role))
        entry = json_with_key(entry, "missing", json_integer(column->missing));
    if (column->role == COLUMN_CATEGORY)
        entry = json_with_key(entry, "categories", json_integer(column->categories.count));
    if (column->role == COLUMN_NUMBER)
        entry = json_with_key(entry, "mean", json_real(column->fill));
    if (column->role == COLUMN_NUMBER && inputs->count)
        entry = json_with_key(entry, "scale", json_real(inputs->std[feature]));
    return entry;
}

static void add_descriptions(Event *event, const Data *data) {
    const Schema *schema = &data->dataset.schema;
    const int text = schema_tokens(schema);
    json_t *columns = json_array(), *problems = json_array();
    int64_t feature = 0, problem_count = 0;
    const Names listed = listed_classes(schema);
    for (int i = 0; i < schema->table.count; i++) {
        Column *column = &schema->table.columns[i];
        event_append(event, columns, describe_column(column, &schema->fields->codec.scale, feature));
        feature += column->is_numbered ? 0 : column_features(column); // those come after all numbers
    }
    for (const Problems *found = data->problems; found < data->problems + SPLIT_COUNT;
         problem_count += found++->count)
        for (int i = 0; i < found->message_count; i++)
            event_append(event, problems, json_string(found->messages[i]));
    event_value(event, "classes", names_to_json(&listed));
    event_value(event, "columns", columns);
    if (data->settings->type->places == PER_PIXEL)
        event_flag(event, "counts_pixels", true);
    if (text >= 0) {
        event_integer(event, "vocabulary", schema->fields[text].codec.names.count);
        event_real(event, "unknown_share", schema->fields[text].codec.unknown_share);
        if (data->dataset.val.count)
            event_real(event, "val_unknown_share", schema->fields[text].codec.val_unknown_share);
    }
    event_integer(event, "problem_count", problem_count);
    event_value(event, "problems", problems);
}

static void show_counts(FILE *out, const json_t *splits, const json_t *classes, bool of_pixels) {
    size_t split_count = json_array_size(splits);
    const int width = of_pixels ? 13 : 10;
    fputc('\n', out);
    for (size_t s = 0; s < split_count; s++)
        fprintf(out, " %*s", width, json_text_at(json_array_get(splits, s), "split"));
    fputs(of_pixels ? "  pixels of class\n" : json_array_size(classes) ? "  class\n" : "\n", out);
    for (size_t c = 0; c <= json_array_size(classes); c++) {
        bool is_total = c == json_array_size(classes);
        for (size_t s = 0; s < split_count; s++) {
            const json_t *split = json_array_get(splits, s);
            fprintf(out, " %*s", width,
                    format_count(is_total ? json_integer_at(split, "samples")
                                          : json_integer_value(
                                                json_array_get(json_object_get(split, "class_counts"), c)))
                        .text);
        }
        fputs("  ", out);
        print_plain(out, is_total ? "(all samples)" : json_string_value(json_array_get(classes, c)));
        fputc('\n', out);
    }
}

static void show_count(FILE *out, const json_t *column, const char *key) {
    fprintf(out, " %10s", json_object_get(column, key) ? format_count_at(column, key).text : "");
}

static void show_real(FILE *out, const json_t *column, const char *key) {
    if (json_object_get(column, key))
        fprintf(out, " %11.5g", json_real_at(column, key));
    else
        fprintf(out, " %11s", "");
}

static void show_columns(FILE *out, const json_t *columns) {
    fprintf(out, "\n%-9s %10s %10s %11s %11s  column\n", "type", "missing", "categories", "mean", "scale");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const json_t *column = json_array_get(columns, i);
        fprintf(out, "%-9s", json_text_at(column, "type"));
        show_count(out, column, "missing");
        show_count(out, column, "categories");
        show_real(out, column, "mean");
        show_real(out, column, "scale");
        fputs("  ", out);
        print_plain(out, json_text_at(column, "name"));
        fputc('\n', out);
    }
}

static void show_data(Sink *sink, const json_t *fields) {
    FILE *out = sink->stream;
    enum { SHOWN = 50 };
    const json_t *problems = json_object_get(fields, "problems");
    int64_t count = json_integer_at(fields, "problem_count");
    show_counts(out, json_object_get(fields, "splits"), json_object_get(fields, "classes"),
                json_object_get(fields, "counts_pixels") != NULL);
    const bool validates = json_object_get(fields, "val_unknown_share") != NULL;
    if (json_integer_at(fields, "vocabulary"))
        fprintf(out, "\na vocabulary of %s, to which %s of the %s tokens are unknown\n",
                format_count_at(fields, "vocabulary").text,
                format_percent(json_real_at(fields, validates ? "val_unknown_share" : "unknown_share")).text,
                validates ? "validation" : "training");
    if (json_array_size(json_object_get(fields, "columns")))
        show_columns(out, json_object_get(fields, "columns"));
    fprintf(out, count ? "\nsamples that cannot be used: %s\n" : "\nevery sample can be used\n",
            format_count(count).text);
    for (size_t i = 0; i < json_array_size(problems) && i < SHOWN; i++) {
        print_plain(out, json_string_value(json_array_get(problems, i)));
        fputc('\n', out);
    }
    if (count > SHOWN)
        fprintf(out, "and %s more; --json names the first 1,000\n", format_count(count - SHOWN).text);
}

bool report_data(const Invocation *invocation, const Data *data) {
    const Dataset *dataset = &data->dataset;
    const Split *all[SPLIT_COUNT] = {&dataset->train, &dataset->val, &dataset->test};
    Event event = event_new("data");
    json_t *splits = json_array();
    bool ok = true;
    for (SplitName name = 0; ok && name < SPLIT_COUNT; name++)
        ok = !all[name]->count || add_split(&event, splits, data, split_names[name], all[name]);
    event_value(&event, "splits", splits);
    add_descriptions(&event, data);
    if (!ok)
        json_decref(event.fields);
    ok = ok && command_report(invocation, event, show_data);
    for (SplitName name = data->settings->on_error == ON_ERROR_SKIP ? SPLIT_VAL : SPLIT_TRAIN;
         ok && name < SPLIT_COUNT; name++)
        if (data->problems[name].count)
            return refuse("%s%s", data->problems[name].messages[0],
                          name == SPLIT_TRAIN ? data->problems[name].advice : "");
    return ok;
}
