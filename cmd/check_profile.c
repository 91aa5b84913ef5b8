#include "cmd/check_profile.h"

#include <string.h>

#include "core/report/terminal.h"
#include "core/train/profile.h"

static void add_to(Event *event, json_t *row, const char *key, double amount) {
    event->broken |=
        json_object_set_new(row, key, json_real(json_number_value(json_object_get(row, key)) + amount)) != 0;
}

// One row for each layer that has ops of its own, in the order of their first use.
static json_t *layer_rows(Event *event, const CallList *list, const double *seconds) {
    json_t *rows = json_array(), *by_name = json_object();
    bool backward = false;
    for (int i = 0; i < list->count; i++) {
        const Op *op = list->calls[i].op;
        json_t *row = json_object_get(by_name, op->layer);
        if (!row) {
            row = json_pack("{s:s, s:f, s:f, s:f}", "name", op->layer, "forward_seconds", 0.0,
                            "backward_seconds", 0.0, "flops", 0.0);
            event->broken |=
                json_object_set(by_name, op->layer, row) != 0 || json_array_append(rows, row) != 0;
            json_decref(row);
        }
        if (event->broken)
            break;
        add_to(event, row, backward ? "backward_seconds" : "forward_seconds", seconds[i]);
        add_to(event, row, "flops", op_flops(op));
        if (op->type->flops)
            event->broken |= json_object_set_new(row, backward ? "backward_algorithm" : "algorithm",
                                                 json_string(list->calls[i].algorithm)) != 0;
        backward |= op->type == &cross_entropy_op || op->type == &regression_op;
    }
    json_decref(by_name);
    return rows;
}

static void show_profile(Sink *sink, const json_t *fields) {
    FILE *out = sink->stream;
    const json_t *rows = json_object_get(fields, "layers");
    double total = field_real(fields, "seconds"), rate = field_real(fields, "flops") / total,
           peak = field_real(fields, "peak_flops_per_s");
    int width = (int)strlen("layer");
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = (int)max64(width, (int64_t)strlen(field_text(json_array_get(rows, i), "name")));
    fprintf(out, "\n%-*s %11s %12s %6s %8s  algorithm\n", width, "layer", "forward ms", "backward ms",
            "share", "GFLOP/s");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *algorithm = field_text(row, "algorithm"),
                   *backward = field_text(row, "backward_algorithm");
        double seconds = field_real(row, "forward_seconds") + field_real(row, "backward_seconds");
        print_plain(out, field_text(row, "name"));
        fprintf(out, "%*s %11.3f %12.3f %5.1f%%", width - (int)strlen(field_text(row, "name")), "",
                1e3 * field_real(row, "forward_seconds"), 1e3 * field_real(row, "backward_seconds"),
                100 * seconds / total);
        if (*algorithm)
            fprintf(out, " %8.0f  %s", field_real(row, "flops") / seconds / 1e9, algorithm);
        if (*backward && strcmp(algorithm, backward) != 0)
            fprintf(out, "; backward %s", backward);
        fputc('\n', out);
    }
    fprintf(out, "\npass        %.4g ms for %s samples, ", 1e3 * total,
            format_count(field_integer(fields, "samples")).text);
    fprintf(out, "%s samples/s\n", format_count(llround(field_real(fields, "samples") / total)).text);
    fprintf(out, "rate        %.0f GFLOP/s, %.0f%% of the %.0f that a large matrix product reaches here\n",
            rate / 1e9, 100 * rate / peak, peak / 1e9);
    fputs("\nRates count the products of a direct convolution, so Winograd can pass 100%.\n"
          "Activations and sums that were fused count with the op that applies them.\n",
          out);
}

bool report_profile(const Invocation *invocation, Engine *engine, const TrainingPlan *plan) {
    Pass *pass = engine->passes[0];
    const CallList *list = &pass->program.list;
    double *seconds = POOL_NEW(invocation->pool, double, list->count), total = 0, flops = 0, peak = 0;
    if (!seconds || !profile_peak(engine->backend, &peak) || !engine_allocate(engine) ||
        !profile_pass(engine, &plan->train, pass, seconds))
        return false;
    for (int i = 0; i < list->count; i++) {
        const Op *op = list->calls[i].op;
        total += seconds[i];
        flops += op_flops(op);
    }
    Event event = event_new("profile");
    event_text(&event, "device", engine->backend->name);
    event_integer(&event, "samples", pass->kind.samples);
    event_real(&event, "seconds", total);
    event_real(&event, "flops", flops);
    event_real(&event, "peak_flops_per_s", peak);
    event_value(&event, "layers", layer_rows(&event, list, seconds));
    return command_report(invocation, event, show_profile);
}
