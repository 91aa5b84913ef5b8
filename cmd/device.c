#include "cmd/device.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/base/machine.h"
#include "core/base/notice.h"
#include "core/engine/trial.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cuda/host/cuda.h"

static bool read_word(const Node *word, int *device) {
    const char *number =
        word->kind == NODE_SCALAR && strncasecmp(word->text, "cuda:", 5) == 0 ? word->text + 5 : "";
    *device = node_is_word(word, "auto")   ? DEVICE_AUTO
              : node_is_word(word, "cpu")  ? DEVICE_CPU
              : node_is_word(word, "cuda") ? DEVICE_ANY_GPU
                                           : (int)strtol(number, NULL, 10);
    return (*device < 0 && !*number) ||
           (*number && strlen(number) < 5 && !number[strspn(number, "0123456789")]) ||
           node_refuse(word, "expected auto, cpu, cuda or cuda:N, but found %s", node_describe(word).text);
}

bool device_read(const Node *node, int *device) {
    if (node->kind == NODE_LIST && node->count > 1)
        return node_refuse(node, "this uses one device, but %d are listed", node->count);
    return read_word(node->kind == NODE_LIST && node->count == 1 ? node->items[0] : node, device);
}

bool device_check_settings(const Settings *settings) {
    enum { MOST_LISTED = 256 };
    const Node *list = settings->device;
    if (!node_is_off(settings->report.validate) && !device_read(settings->report.validate, &(int){0})) {
        error_append(" (or off)");
        return false;
    }
    if (list->kind != NODE_LIST || list->count < 2)
        return device_read(list, &(int){0});
    if (list->count > MOST_LISTED)
        return node_refuse(list, "is past the limit of %d devices", MOST_LISTED);
    for (int i = 0, devices[MOST_LISTED]; i < list->count; i++) {
        if (!read_word(list->items[i], &devices[i]))
            return false;
        if ((devices[i] == DEVICE_CPU) != (devices[0] == DEVICE_CPU))
            return node_refuse(
                list->items[i],
                "the CPU and GPUs cannot train together, because all would wait for the slowest");
        for (int earlier = 0; devices[i] >= 0 && earlier < i; earlier++)
            if (devices[earlier] == devices[i])
                return node_refuse(list->items[i], "cuda:%d is listed twice", devices[i]);
    }
    return true;
}

bool device_check_present(const Settings *settings) {
    const Node *asked = settings->device;
    int device = DEVICE_AUTO;
    if (!read_word(asked->kind == NODE_LIST && asked->count ? asked->items[0] : asked, &device))
        return false;
    if (device == DEVICE_AUTO || device == DEVICE_CPU || cuda_is_present((int)max64(device, 0)))
        return true;
    node_blame(asked);
    return false;
}

// A paused run keeps the precision that it had. This may be AUTO.
static Precision asked_precision(const Settings *settings, const Progress *earlier) {
    return earlier ? progress_precision(earlier) : settings->precision;
}

Backend *device_open_cpu(const Settings *settings, const Ranks *ranks, const Progress *earlier) {
    Isa isa = ISA_PORTABLE;
    int threads =
        settings->threads ? settings->threads : machine_threads_shared(ranks ? ranks->core_sharers : 1);
    if (!settings->threads && earlier && earlier->gpu == DEVICE_CPU && earlier->ranks == ranks_count(ranks) &&
        earlier->threads >= 1 && earlier->threads < threads)
        threads = (int)earlier->threads;
    const Precision asked = asked_precision(settings, earlier);
    Backend *cpu = isa_choose(&isa) ? cpu_open(isa, threads) : NULL;
    if (cpu && asked != PRECISION_AUTO && cpu->offers[asked])
        cpu->precision = asked;
    return cpu;
}

// 16 bits keep two or three digits. That is plenty for pixels and words, but would blur the readings in a
// table or a series, and the numbers that a regression predicts.
static bool needs_digits(const Network *network) {
    const Schema *schema = network->blueprint.schema;
    bool needs = false;
    for (const Field *input = schema->fields; input < schema->fields + schema->inputs; input++)
        needs |= input->shape.rank < 4 && input->dtype != DTYPE_I32;
    for (int i = 0; i < schema->targets; i++)
        needs |= schema_target(schema, i)->codec.kind == CODEC_NORMALISER;
    return needs;
}

static Precision suitable_precision(const Engine *engine, const Backend *backend) {
    static const Precision for_digits[] = {PRECISION_TF32, PRECISION_FP32},
                           for_speed[] = {PRECISION_BF16, PRECISION_FP16, PRECISION_FP32};
    const Precision *precision = needs_digits(&engine->network) ? for_digits : for_speed;
    while (*precision != PRECISION_FP32 && !backend->accelerates[*precision])
        precision++;
    return *precision;
}

static Backend *open_gpu(const Engine *engine, int number, Precision asked) {
    Backend *gpu = cuda_open(number);
    if (gpu)
        gpu->precision = asked == PRECISION_AUTO ? suitable_precision(engine, gpu)
                         : gpu->offers[asked]    ? asked
                                                 : PRECISION_FP32;
    return gpu;
}

// Closes the slower of the two. Only a step that is short enough for the GPU's launch costs to matter is
// timed.
static Backend *faster_of(const Settings *settings, const Engine *engine, const LoaderJob *job,
                          Backend *gpu) {
    const double cpu_flops_in_a_millisecond = 3e8, clearly = 1.25; // for each thread, at the very best
    double flops = network_forward_flops(&engine->network) * batching_samples(&job->batching, 0) *
                   (job->schedule ? 3 : 1);
    double gpu_rate = 0, cpu_rate = 0, samples = batching_samples(&job->batching, 0);
    if (flops > cpu_flops_in_a_millisecond * (settings->threads ? settings->threads : machine_threads())) {
        note("using %s: at %.3g GFLOP a step, the CPU could not keep up", gpu->name, flops / 1e9);
        return gpu;
    }
    Backend *cpu =
        trial_on_device(engine, gpu, job, &gpu_rate) ? device_open_cpu(settings, NULL, NULL) : NULL;
    bool timed = cpu && trial_on_device(engine, cpu, job, &cpu_rate);
    Backend *chosen = !timed ? NULL : cpu_rate > clearly * gpu_rate ? cpu : gpu;
    if (chosen)
        note("using %s: a step takes %.3g ms on %s and %.3g ms on the CPU; set device to choose yourself",
             chosen->name, 1e3 * samples / gpu_rate, gpu->name, 1e3 * samples / cpu_rate);
    if (cpu && cpu != chosen)
        cpu->close(cpu);
    if (gpu != chosen)
        gpu->close(gpu);
    return chosen;
}

// A launcher may show each process only its own GPU, or the few that are near its cores.
static int gpu_of_rank(const Ranks *ranks) {
    return ranks ? ranks->local_rank % (int)max64(cuda_device_count(), 1) : 0;
}

// Ranks do not time their devices, and do not fall back, because all must come to the same kind.
static Backend *choose_automatically(const Settings *settings, const Engine *engine, const LoaderJob *job,
                                     const Progress *earlier) {
    bool alone = ranks_count(engine->ranks) == 1;
    int gpus = earlier && earlier->gpu == DEVICE_CPU ? 0 : cuda_device_count();
    int number = alone && earlier && earlier->gpu >= 0 && earlier->gpu < gpus ? (int)earlier->gpu
                 : gpus                                                       ? gpu_of_rank(engine->ranks)
                                                                              : 0;
    Backend *gpu = gpus ? open_gpu(engine, number, asked_precision(settings, earlier)) : NULL;
    if (gpus && !gpu && !alone) {
        error_append("; start one rank for each GPU, or set device=cpu");
        return NULL;
    }
    if (gpus && !gpu)
        note("using the CPU, although there is a GPU: %s", error_last()->message);
    if (!gpu)
        return device_open_cpu(settings, engine->ranks, earlier);
    return job && !earlier && alone ? faster_of(settings, engine, job, gpu) : gpu;
}

static bool device_of_rank(const Node *node, const Ranks *ranks, int *device) {
    if (ranks_count(ranks) == 1 || node->kind != NODE_LIST)
        return device_read(node, device);
    return node->count == ranks->local_count
               ? read_word(node->items[ranks->local_rank], device)
               : node_refuse(node, "lists %d, but the launcher started %d rank%s on this machine",
                             node->count, ranks->local_count, plural(ranks->local_count));
}

Backend *device_open_for_background(const Settings *settings, const Engine *trained) {
    const Backend *busy = trained->backend;
    int device = DEVICE_AUTO,
        taken = (busy->gpu < 0 ? busy->threads : 2) * (int)max64(1, trained->ranks->core_sharers);
    Isa isa = ISA_PORTABLE;
    if (!device_read(settings->report.validate, &device))
        return NULL;
    if (device >= 0 || device == DEVICE_ANY_GPU)
        return open_gpu(trained, device >= 0 ? device : (int)max64(busy->gpu, 0), busy->precision);
    int threads =
        busy->gpu >= 0 && settings->threads ? settings->threads : (int)max64(1, machine_threads() - taken);
    return isa_choose(&isa) ? cpu_open(isa, threads) : NULL;
}

Backend *device_choose(const Settings *settings, const Engine *engine, const LoaderJob *job,
                       const Progress *earlier) {
    const Precision asked = asked_precision(settings, earlier);
    int device = DEVICE_AUTO;
    if (!device_of_rank(settings->device, engine->ranks, &device))
        return NULL;
    device = device == DEVICE_ANY_GPU ? gpu_of_rank(engine->ranks) : device;
    Backend *backend = device == DEVICE_AUTO  ? choose_automatically(settings, engine, job, earlier)
                       : device == DEVICE_CPU ? device_open_cpu(settings, engine->ranks, earlier)
                                              : open_gpu(engine, device, asked);
    if (!backend && device >= 0)
        node_blame(settings->device);
    if (backend && asked != PRECISION_AUTO && backend->precision != asked)
        note("%s has no %s, so it uses fp32", backend->gpu < 0 ? "the CPU" : backend->name,
             precision_names[asked]);
    if (backend && earlier &&
        ((backend->gpu < 0) != (earlier->gpu < 0) || backend->threads != earlier->threads ||
         ranks_count(engine->ranks) != earlier->ranks))
        note("the run had another device or number of threads or ranks, so its last digits will differ from "
             "an unbroken run's");
    return backend;
}
