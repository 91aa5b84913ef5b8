#include "kernels/cpu/cpu.h"

#include <errno.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "core/base/machine.h"
#include "core/ranks/ranks.h"
#include "kernels/cpu/kernel.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/parts.h"
#include "kernels/cpu/prologue.h"

// The Makefile builds simd/ once for each instruction set, and renames its table.
extern const CpuKernel *const cpu_kernels_portable[],
    *const cpu_kernels_avx2[], *const cpu_kernels_avx512[], *const cpu_kernels_neon[];

typedef struct {
    Backend backend;
    const CpuKernel *const *kernels;
    struct Ranks *ranks;
} CpuBackend;

const char *isa_name(Isa isa) {
    static const char *const names[ISA_COUNT] = {"portable", "avx2", "avx512", "neon"};
    return names[isa];
}

static const CpuKernel *const *kernels_for(Isa isa) {
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == ISA_AVX2 && avx2)
        return cpu_kernels_avx2;
    if (isa == ISA_AVX512 && avx2 && __builtin_cpu_supports("avx512f") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vl"))
        return cpu_kernels_avx512;
#elif defined(__aarch64__)
    if (isa == ISA_NEON) // Linux's ABI requires it
        return cpu_kernels_neon;
#endif
    return isa == ISA_PORTABLE ? cpu_kernels_portable : NULL;
}

static bool multiplies_bf16(Isa isa) {
#ifdef __x86_64__
    return isa == ISA_AVX512 && __builtin_cpu_supports("avx512bf16");
#else
    (void)isa;
    return false;
#endif
}

// AMD's have two vector adders beside their two multipliers. Those before AVX-512 cannot keep all four busy.
static bool has_spare_adders(Isa isa) {
#ifdef __x86_64__
    return isa != ISA_PORTABLE && __builtin_cpu_is("amd") && isa_supported(ISA_AVX512);
#else
    (void)isa;
    return false;
#endif
}

bool isa_supported(Isa isa) {
    return kernels_for(isa) != NULL;
}

bool isa_choose(Isa *isa) {
    const char *asked = getenv("TRAINER_ISA");
    bool any = !asked || !*asked;
    if (!any && strcasecmp(asked, isa_name(ISA_AVX2)) == 0)
        onednn_keep_to_avx2();
    for (int i = ISA_COUNT - 1; i >= 0; i--) {
        *isa = (Isa)i;
        if (any ? isa_supported(*isa) : strcasecmp(asked, isa_name(*isa)) == 0)
            return isa_supported(*isa) || refuse("TRAINER_ISA is %s, which this processor lacks", asked);
    }
    return refuse("TRAINER_ISA is '%.100s'; expected portable, avx2, avx512 or neon", asked);
}

// Arithmetic on denormals can be a hundred times slower, and decaying moments are full of them.
static void flush_denormals(void) {
#ifdef __x86_64__
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };
    _mm_setcsr(_mm_getcsr() | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
#elif defined(__aarch64__)
    enum { FLUSH_TO_ZERO = 1 << 24 }; // operands and results alike
    uint64_t control = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | FLUSH_TO_ZERO));
#endif
}

// Mapped memory is zeroed for free, and huge pages spare the TLB when a product strides through it.
static void *allocate(Backend *backend, int64_t bytes) {
    (void)backend;
    size_t size = (size_t)max64(bytes, 1);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        fail("out of memory: cannot allocate %s: %s", format_bytes(bytes).text, strerror(errno));
        return NULL;
    }
    madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static void release(Backend *backend, void *memory, int64_t bytes) {
    (void)backend;
    if (memory)
        munmap(memory, (size_t)max64(bytes, 1));
}

static bool copy(Backend *backend, void *to, const void *from, int64_t bytes) {
    (void)backend;
    memcpy(to, from, (size_t)bytes);
    return true;
}

// One busy thread too many makes every parallel loop wait for a preempted one.
static int computing_threads(const Backend *backend) {
    return (int)max64(1, backend->threads - (backend->loading == LOADING_OWN_CORE));
}

static const CpuKernel *kernel_of(const Backend *backend, const Op *op) {
    const CpuKernel *const *kernel = ((const CpuBackend *)backend)->kernels;
    while (*kernel && (*kernel)->op != op->type)
        kernel++;
    return *kernel;
}

static bool applies_maps(const Backend *backend, const Op *op) {
    const CpuKernel *kernel = kernel_of(backend, op);
    return kernel && kernel->applies_maps && kernel->applies_maps(op);
}

static bool prepare(Backend *backend, Call *call) {
    const CpuKernel *kernel = kernel_of(backend, call->op);
    if (!kernel)
        return fail("the CPU has no kernel for %s", call->op->type->name);
    CpuCall *own = call->kernel = malloc(sizeof *own);
    if (!own)
        return fail("out of memory");
    *own = (CpuCall){.op = call->op,
                     .threads = call->is_of_part ? 1 : computing_threads(backend),
                     .in_bf16 = backend->precision == PRECISION_BF16 && !call->op->type->only_f32,
                     .may_pair = backend->has_spare_adders && backend->precision == PRECISION_FP32,
                     .ranks = ((CpuBackend *)backend)->ranks,
                     .run = kernel->run,
                     .algorithm = "vector"};
    omp_set_num_threads(computing_threads(backend)); // oneDNN plans for the current number
    if (kernel->prepare && !kernel->prepare(own))
        return false;
    call->algorithm = own->algorithm;
    call->workspace_bytes = own->workspace_bytes;
    return true;
}

static void discard(Backend *backend, Call *call) {
    (void)backend;
    CpuCall *own = call->kernel;
    if (own) {
        onednn_destroy(own->library_objects);
        pool_free(&own->pool);
    }
    free(own);
    call->kernel = NULL;
}

// Only in[0], which is x or dy, goes through the transform. An addend could be read before it is made.
static bool can_be_prologue(const Call *call) {
    const CpuCall *own = call->kernel, *next = call[1].kernel;
    const Tensor *result = call->op->out[0];
    return own->piecework.make && next->run_with_prologue && next->op->in[0] == result &&
           span_readers(call_span(call + 1), result) == 1;
}

static bool run_inside_next(const Call *first, const Memory *memory) {
    const Prologue prologue = {first->kernel, call_operands(first, 0, memory)};
    const CpuCall *own = first[1].kernel;
    const Operands data = call_operands(first + 1, 0, memory);
    prologue_begin(&prologue);
    if (!own->run_with_prologue(own, &data, &prologue))
        return false;
    // A strided convolution may leave the last lines unread.
    prologue_make(&prologue, (Range){0, tensor_count(first->op->out[0])});
    return true;
}

static bool run_alone(const Call *call, const Memory *memory) {
    const CpuCall *own = call->kernel;
    const Operands data = call_operands(call, 0, memory);
    return own->run(own, &data);
}

static bool run(Backend *backend, CallList *list, const Memory *memory) {
    omp_set_num_threads(computing_threads(backend));
    for (const Call *call = list->calls, *end = call + list->count; call < end; call++) {
        const bool is_prologue = call->is_prologue && call + 1 < end; // a profile runs each call alone
        if (!(is_prologue ? run_inside_next : run_alone)(call, memory))
            return false;
        call += is_prologue;
    }
    return true;
}

static bool run_parts(Backend *backend, const PartList *parts, const Memory *memory) {
    omp_set_num_threads(computing_threads(backend));
    return parts_run(parts, memory, computing_threads(backend));
}

// Kernels read a batch where the loader put it, so a feed is only its two buffers.
static bool feed_open(Backend *backend, Feed *feed) {
    feed->host[0] = allocate(backend, 2 * feed->bytes);
    feed->host[1] = feed->host[0] ? (char *)feed->host[0] + feed->bytes : NULL;
    return feed->host[0] != NULL;
}

static void feed_close(Backend *backend, Feed *feed) {
    release(backend, feed->host[0], 2 * feed->bytes);
}

static void *feed_select(Backend *backend, Feed *feed, int slot, int pass) {
    (void)backend;
    return (char *)feed->host[slot] + pass * feed->pass_bytes;
}

static bool join(Backend *backend, Ranks *ranks) {
    ((CpuBackend *)backend)->ranks = ranks;
    backend->memory_bytes /= ranks->local_count;
    return true;
}

static void close_backend(Backend *backend) {
    free(backend);
}

// The rest is for the program itself, its libraries' plans and the loaders' windows.
static int64_t memory_for_tensors(void) {
    const int64_t free_bytes = machine_free_memory();
    return free_bytes - min64(free_bytes / 4, (64 << 20) + free_bytes / 32);
}

Backend *cpu_open(Isa isa, int threads) {
    CpuBackend *cpu = malloc(sizeof *cpu);
    if (!cpu) {
        fail("out of memory");
        return NULL;
    }
    *cpu = (CpuBackend){{.name = "cpu",
                         .threads = threads,
                         .has_spare_adders = has_spare_adders(isa),
                         .gpu = -1,
                         .offers = {[PRECISION_FP32] = true, [PRECISION_BF16] = multiplies_bf16(isa)},
                         .close = close_backend,
                         .join = join,
                         .allocate = allocate,
                         .release = release,
                         .write = copy,
                         .read = copy,
                         .prepare = prepare,
                         .discard = discard,
                         .run = run,
                         .applies_maps = applies_maps,
                         .can_be_prologue = can_be_prologue,
                         .run_parts = run_parts,
                         .feed_open = feed_open,
                         .feed_close = feed_close,
                         .feed_select = feed_select},
                        kernels_for(isa)};
    snprintf(cpu->backend.description, sizeof cpu->backend.description, "%s, %s, oneDNN %s",
             machine_processor().text, isa_name(isa), onednn_version().text);
    omp_set_dynamic(false);
    omp_set_num_threads(threads);
#pragma omp parallel
    flush_denormals();
    cpu->backend.memory_bytes = memory_for_tensors(); // now that the threads have their stacks
    return &cpu->backend;
}
