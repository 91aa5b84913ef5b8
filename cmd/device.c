#include "cmd/device.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/machine.h"
#include "core/base/notice.h"
#include "core/train/trial.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cuda/host/cuda.h"

bool device_read(const Node *node, int *device) {
    if (node->kind == NODE_LIST && node->count > 1)
        return node_refuse(node, "this version trains on one device, but %d are listed", node->count);
    const Node *word = node->kind == NODE_LIST && node->count == 1 ? node->items[0] : node;
    const char *number =
        word->kind == NODE_SCALAR && strncasecmp(word->text, "cuda:", 5) == 0 ? word->text + 5 : "";
    *device = node_is_word(word, "auto")  ? DEVICE_AUTO
              : node_is_word(word, "cpu") ? DEVICE_CPU
                                          : (int)strtol(number, NULL, 10);
    return node_is_word(word, "auto") || node_is_word(word, "cpu") || node_is_word(word, "cuda") ||
           (*number && strlen(number) < 5 && !number[strspn(number, "0123456789")]) ||
           node_refuse(node, "expected auto, cpu, cuda or cuda:N, but found %s", node_describe(word).text);
}

Backend *device_open_cpu(const Settings *settings, const Progress *earlier) {
    Isa isa = ISA_PORTABLE;
    int threads = settings->threads ? settings->threads : machine_threads();
    if (!settings->threads && earlier && earlier->gpu == DEVICE_CPU && earlier->threads >= 1 &&
        earlier->threads < threads)
        threads = (int)earlier->threads;
    return isa_choose(&isa) ? cpu_open(isa, threads) : NULL;
}

// Closes the slower of the two. Only a step that is short enough for the GPU's launch costs to matter is
// timed.
static Backend *faster_of(const Engine *engine, const LoaderJob *job, Backend *gpu) {
    const double cpu_flops_in_a_millisecond = 3e8, clearly = 1.25; // for each thread, at the very best
    const Settings *settings = engine->settings;
    double flops =
        engine_forward_flops(engine) * batching_samples(&job->batching, 0) * (job->schedule ? 3 : 1);
    double gpu_seconds = 0, cpu_seconds = 0;
    if (flops > cpu_flops_in_a_millisecond * (settings->threads ? settings->threads : machine_threads())) {
        note("using %s: at %.3g GFLOP a step, the CPU could not keep up", gpu->name, flops / 1e9);
        return gpu;
    }
    Backend *cpu =
        trial_step_seconds(engine, gpu, job, &gpu_seconds) ? device_open_cpu(settings, NULL) : NULL;
    bool timed = cpu && trial_step_seconds(engine, cpu, job, &cpu_seconds);
    Backend *chosen = !timed ? NULL : cpu_seconds * clearly < gpu_seconds ? cpu : gpu;
    if (chosen)
        note("using %s: a step takes %.3g ms on %s and %.3g ms on the CPU; set device to choose yourself",
             chosen->name, 1e3 * gpu_seconds, gpu->name, 1e3 * cpu_seconds);
    if (cpu && cpu != chosen)
        cpu->close(cpu);
    if (gpu != chosen)
        gpu->close(gpu);
    return chosen;
}

static Backend *choose_automatically(const Engine *engine, const LoaderJob *job, const Progress *earlier) {
    const Settings *settings = engine->settings;
    int gpus = earlier && earlier->gpu == DEVICE_CPU ? 0 : cuda_device_count();
    Backend *gpu =
        gpus ? cuda_open(earlier && earlier->gpu >= 0 && earlier->gpu < gpus ? (int)earlier->gpu : 0,
                         settings->precision)
             : NULL;
    if (gpus && !gpu)
        note("using the CPU, although there is a GPU: %s", error_last()->message);
    if (!gpu)
        return device_open_cpu(settings, earlier);
    return job && !earlier ? faster_of(engine, job, gpu) : gpu;
}

Backend *device_choose(const Engine *engine, const LoaderJob *job, const Progress *earlier) {
    const Settings *settings = engine->settings;
    int device = DEVICE_AUTO;
    if (!device_read(settings->device, &device))
        return NULL;
    Backend *backend = device == DEVICE_AUTO  ? choose_automatically(engine, job, earlier)
                       : device == DEVICE_CPU ? device_open_cpu(settings, earlier)
                                              : cuda_open(device, settings->precision);
    if (!backend && device >= 0)
        node_blame(settings->device);
    if (backend && backend->precision != settings->precision)
        note("%s has no %s, so it uses fp32", backend->gpu < 0 ? "the CPU" : backend->name,
             precision_names[settings->precision]);
    if (backend && earlier &&
        ((backend->gpu < 0) != (earlier->gpu < 0) || backend->threads != earlier->threads))
        note("the run had another device or number of threads, so its last digits will differ from an "
             "unbroken run's");
    return backend;
}
