#include "cmd/device.h"
#include "cmd/job.h"
#include "core/base/notice.h"
#include "core/graph/op_check.h"
#include "kernels/cuda/host/cuda.h"

enum { CHECK };

static void show_device(Sink *sink, const json_t *fields) {
    int threads = (int)json_integer_at(fields, "threads");
    fprintf(sink->stream, "%s: %s; ", json_text_at(fields, "device"), json_text_at(fields, "description"));
    if (threads)
        fprintf(sink->stream, "%d thread%s, ", threads, plural(threads));
    fprintf(sink->stream, "%s%s\n", format_bytes_at(fields, "free_bytes").text, threads ? "" : " free");
}

static bool report_device(const Invocation *invocation, const Backend *backend) {
    Event event = event_new("device");
    event_text(&event, "device", backend->name);
    event_text(&event, "description", backend->description);
    if (backend->gpu == DEVICE_CPU)
        event_integer(&event, "threads", backend->threads);
    event_integer(&event, "free_bytes", backend->memory_bytes);
    return command_report(invocation, event, show_device);
}

static void show_op(Sink *sink, const json_t *fields) {
    fprintf(sink->stream, "  %s %-16s", json_text_at(fields, "precision"), json_text_at(fields, "op"));
    if (json_flag_at(fields, "ok"))
        fprintf(sink->stream, "%4d cases ok, largest error %.1e\n",
                (int)(json_integer_at(fields, "cases") + json_integer_at(fields, "candidate_cases")),
                json_real_at(fields, "error"));
    else
        fprintf(sink->stream, "FAILED: %s\n", json_text_at(fields, "problem"));
}

// A failing op is counted and the rest still run, so that one report shows all that is wrong with a device.
static bool check_ops(const Invocation *invocation, Backend *backend, int *failures) {
    for (const OpType *const *type = op_types; *type; type++) {
        OpCheck result;
        if (!(*type)->sample_count || (rounds_only_products(backend) && !(*type)->flops))
            continue;
        bool ok = op_check(*type, &backend, 1, &result);
        Event event = event_new("op_check");
        event_text(&event, "device", backend->name);
        event_text(&event, "precision", precision_names[backend->precision]);
        event_text(&event, "op", (*type)->name);
        event_flag(&event, "ok", ok);
        event_integer(&event, "cases", result.cases);
        event_integer(&event, "candidate_cases", result.candidate_cases);
        event_real(&event, "error", result.worst_error);
        if (!ok)
            event_text(&event, "problem", error_last()->message);
        *failures += !ok;
        if (!command_report(invocation, event, show_op))
            return false;
    }
    return true;
}

typedef struct {
    const Invocation *invocation;
    const Settings *settings;
    int failures;
} Survey;

// With `auto`, that is each precision that the device has. One that it lacks gives way to FP32.
static bool check_precisions(Survey *survey, Backend *backend) {
    const Precision asked = survey->settings->precision;
    const Precision only = asked == PRECISION_AUTO || backend->offers[asked] ? asked : PRECISION_FP32;
    bool ok = true;
    for (Precision precision = 0; ok && precision < PRECISION_AUTO; precision++) {
        backend->precision = precision;
        if (only == precision || (only == PRECISION_AUTO && backend->offers[precision]))
            ok = check_ops(survey->invocation, backend, &survey->failures);
    }
    return ok;
}

static bool visit_device(Survey *survey, int device) {
    Backend *backend =
        device == DEVICE_CPU ? device_open_cpu(survey->settings, NULL, NULL) : cuda_open(device);
    if (!backend)
        return false;
    bool ok = report_device(survey->invocation, backend) &&
              (!survey->invocation->flags[CHECK] || check_precisions(survey, backend));
    backend->close(backend);
    return ok;
}

// Listing goes on past a GPU that cannot be used, but a check does not.
static bool visit_all(Survey *survey) {
    if (!visit_device(survey, DEVICE_CPU))
        return false;
    int gpus = cuda_device_count();
    if (!gpus)
        note("no GPU: %s", error_last()->message);
    for (int gpu = 0; gpu < gpus; gpu++)
        if (!visit_device(survey, gpu)) {
            note("cuda:%d cannot be used: %s", gpu, error_last()->message);
            survey->failures += survey->invocation->flags[CHECK] != NULL;
        }
    return true;
}

static bool list_devices(Invocation *invocation) {
    Job job = {0};
    int device = DEVICE_AUTO;
    if (!job_read_settings(&job, invocation, job_empty_config(invocation->pool)) ||
        !device_read(job.settings.device, &device))
        return false;
    Survey survey = {invocation, &job.settings};
    return (device == DEVICE_AUTO ? visit_all(&survey)
                                  : visit_device(&survey, device == DEVICE_ANY_GPU ? 0 : device)) &&
           (!survey.failures || fail("%d check%s failed", survey.failures, plural(survey.failures)));
}

const Command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "list what this machine can train on",
    .flags = {[CHECK] = {"--check", NULL, "compare every op with its double-precision reference"}},
    .details = "Lists the CPU and each GPU, with memory and library versions. device= picks one of them,\n"
               "and precision= one of a GPU's precisions to check.\n"
               "TRAINER_ISA=portable, avx2, avx512 or neon picks the CPU's kernels; the widest by default.",
    .heeds = "device threads precision",
    .run = list_devices,
};
