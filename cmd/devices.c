#include "cmd/job.h"
#include "core/graph/op_check.h"

enum { CHECK };

static void show_device(Sink *sink, const json_t *fields) {
    fprintf(sink->stream, "%s: %s; %d threads, %s\n", field_text(fields, "device"),
            field_text(fields, "description"), (int)field_integer(fields, "threads"),
            format_bytes(field_integer(fields, "memory_bytes")).text);
}

static void show_op(Sink *sink, const json_t *fields) {
    fprintf(sink->stream, "  %-14s %4d cases ok, largest error %.1e\n", field_text(fields, "op"),
            (int)field_integer(fields, "cases"), field_real(fields, "error"));
}

static bool check_ops(const Invocation *invocation, Backend *backend) {
    for (const OpType *const *type = op_types; *type; type++) {
        OpCheck result;
        if (!(*type)->sample_count)
            continue;
        if (!op_check(*type, &backend, 1, &result))
            return false;
        Event event = event_new("op_check");
        event_text(&event, "device", backend->name);
        event_text(&event, "op", (*type)->name);
        event_integer(&event, "cases", result.cases);
        event_real(&event, "error", result.worst_error);
        if (!command_report(invocation, event, show_op))
            return false;
    }
    return true;
}

static bool list_devices(Invocation *invocation) {
    Job job = {0};
    if (!job_read_settings(&job, invocation, job_empty_config(invocation->pool)) || !job_open_device(&job, 0))
        return false;
    Backend *backend = job.engine.backend;
    Event event = event_new("device");
    event_text(&event, "device", backend->name);
    event_text(&event, "description", backend->description);
    event_integer(&event, "threads", backend->threads);
    event_integer(&event, "memory_bytes", backend->memory_bytes);
    bool ok = command_report(invocation, event, show_device) &&
              (!invocation->flags[CHECK] || check_ops(invocation, backend));
    job_close(&job);
    return ok;
}

const Command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "list what this machine can train on",
    .flags = {[CHECK] = {"--check", NULL, "compare every op with its double-precision reference"}},
    .details = "Lists each device with its threads, memory and library versions.\n"
               "TRAINER_ISA=portable, avx2 or avx512 picks the CPU's kernels; the widest is the default.",
    .run = list_devices,
};
