#include "cmd/check/profile.h"

#include <string.h>

#include "core/engine/profile.h"
#include "core/report/terminal.h"

static void add_to(Event *event, json_t *row, const char *key, double amount) {
    event->broken |=
        json_object_set_new(row, key, json_real(json_number_value(json_object_get(row, key)) + amount)) != 0;
}

// The op that a call's time counts for: its first product, or else its first op.
static const Op *leading_op(const Call *call) {
    for (const Op *op = call->op; op < call->op + call->op_count; op++)
        if (op->type->flops)
            return op;
    return call->op;
}

static double call_flops(const Call *call) {
    double flops = 0;
    for (const Op *op = call->op; op < call->op + call->op_count; op++)
        flops += op_flops(op);
    return flops;
}

// One row for each layer that has calls of its own, in the order of their first use.
static json_t *layer_rows(Event *event, const CallList *list, const double *seconds) {
    json_t *rows = json_array(), *by_name = json_object();
    bool backward = false;
    for (int i = 0; i < list->count; i++) {
        const Call *call = &list->calls[i];
        const Op *op = leading_op(call);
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
        add_to(event, row, "flops", call_flops(call));
        if (op->type->flops)
            event->broken |= json_object_set_new(row, backward ? "backward_algorithm" : "algorithm",
                                                 json_string(call->algorithm)) != 0;
        for (op = call->op; op < call->op + call->op_count; op++)
            backward |= op->type->is_loss;
    }
    json_decref(by_name);
    return rows;
}

static json_t *kernel_rows(Event *event, const CallList *list, const double *seconds) {
    json_t *rows = json_array();
    for (const Call *call = list->calls; call < list->calls + list->count; call++)
        event_append(event, rows,
                     json_pack("{s:s, s:s, s:s, s:i, s:f, s:f, s:I}", "layer", leading_op(call)->layer, "ops",
                               span_name(call_span(call)).text, "algorithm", call->algorithm, "branch",
                               call->aside, "seconds", seconds[call - list->calls], "flops", call_flops(call),
                               "bytes", (json_int_t)span_bytes(call_span(call))));
    return rows;
}

static int widest(const json_t *rows, const char *key) {
    size_t width = strlen(key);
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = (size_t)max64((int64_t)width, (int64_t)strlen(json_text_at(json_array_get(rows, i), key)));
    return (int)width;
}

static void show_kernels(FILE *out, const json_t *fields) {
    const json_t *rows = json_object_get(fields, "kernels");
    const int layers = widest(rows, "layer"), ops = widest(rows, "ops");
    fprintf(out, "\n%-*s  %-*s %9s %8s %6s  algorithm\n", layers, "layer", ops, "ops", "ms", "GB/s",
            "branch");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const double seconds = json_real_at(row, "seconds");
        print_padded(out, json_text_at(row, "layer"), layers);
        fprintf(out, "  %-*s %9.4f %8.0f %6s  %s\n", ops, json_text_at(row, "ops"), 1e3 * seconds,
                json_real_at(row, "bytes") / seconds / 1e9, json_integer_at(row, "branch") ? "side" : "",
                json_text_at(row, "algorithm"));
    }
}

static void show_dropped(FILE *out, const json_t *fields) {
    const json_t *rows = json_object_get(fields, "dropped");
    if (json_array_size(rows))
        fputs("\nCandidates that tuning dropped:\n", out);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        print_padded(out, json_text_at(row, "layer"), widest(rows, "layer"));
        fprintf(out, "  %s on %s, ", json_text_at(row, "ops"), json_text_at(row, "input"));
        print_plain(out, json_text_at(row, "candidate"));
        fputs(": ", out);
        print_plain(out, json_text_at(row, "reason"));
        fputc('\n', out);
    }
}

static void show_profile(Sink *sink, const json_t *fields) {
    FILE *out = sink->stream;
    const json_t *rows = json_object_get(fields, "layers");
    double total = json_real_at(fields, "seconds"), rate = json_real_at(fields, "flops") / total,
           peak = json_real_at(fields, "peak_flops_per_s");
    const int width = (int)max64((int64_t)strlen("layer"), widest(rows, "name"));
    const bool on_gpu = strcmp(json_text_at(fields, "device"), "cpu") != 0;
    fprintf(out, "\n%-*s %11s %12s %6s %8s  algorithm\n", width, "layer", "forward ms", "backward ms",
            "share", "GFLOP/s");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *algorithm = json_text_at(row, "algorithm"),
                   *backward = json_text_at(row, "backward_algorithm");
        double seconds = json_real_at(row, "forward_seconds") + json_real_at(row, "backward_seconds");
        print_padded(out, json_text_at(row, "name"), width);
        fprintf(out, " %11.3f %12.3f %5.1f%%", 1e3 * json_real_at(row, "forward_seconds"),
                1e3 * json_real_at(row, "backward_seconds"), 100 * seconds / total);
        if (*algorithm)
            fprintf(out, " %8.0f  %s", json_real_at(row, "flops") / seconds / 1e9, algorithm);
        if (*backward && strcmp(algorithm, backward) != 0)
            fprintf(out, "; backward %s", backward);
        fputc('\n', out);
    }
    if (on_gpu) {
        show_kernels(out, fields);
        show_dropped(out, fields);
    }
    fprintf(out, "\npass        %.4g ms for %s samples, ", 1e3 * total,
            format_count_at(fields, "samples").text);
    fprintf(out, "%s samples/s\n", format_count(llround(json_real_at(fields, "samples") / total)).text);
    fprintf(out, "rate        %.0f GFLOP/s, %.0f%% of the %.0f that a large matrix product reaches here\n",
            rate / 1e9, 100 * rate / peak, peak / 1e9);
    fprintf(out, "moved       %s, counting each tensor once for each kernel that uses it\n",
            format_bytes_at(fields, "moved_bytes").text);
    if (json_flag_at(fields, "branched"))
        fputs("branches    the side branch runs beside the rest, so a step takes less than this pass\n", out);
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
    int64_t bytes = 0;
    for (int i = 0; i < list->count; i++) {
        total += seconds[i];
        flops += call_flops(&list->calls[i]);
        bytes += span_bytes(call_span(&list->calls[i]));
    }
    Event event = event_new("profile");
    event_text(&event, "device", engine->backend->name);
    event_text(&event, "precision", precision_names[engine->backend->precision]);
    event_integer(&event, "samples", pass->kind.samples);
    event_real(&event, "seconds", total);
    event_real(&event, "flops", flops);
    event_real(&event, "peak_flops_per_s", peak);
    event_value(&event, "layers", layer_rows(&event, list, seconds));
    event_integer(&event, "moved_bytes", bytes);
    event_flag(&event, "branched", list->branched);
    event_value(&event, "kernels", kernel_rows(&event, list, seconds));
    event_value(&event, "timed", engine->tuner.timed ? json_incref(engine->tuner.timed) : json_array());
    event_value(&event, "dropped", engine->tuner.dropped ? json_incref(engine->tuner.dropped) : json_array());
    return command_report(invocation, event, show_profile);
}
