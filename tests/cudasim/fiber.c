#include "tests/cudasim/fiber.h"

#include "tests/cudasim/allocation.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10, PACKED_BYTES = 64 << 10, PACKED_PER_SLAB = 1024 };

static Span stack_create(void) {
    char *guard = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (guard == MAP_FAILED)
        violation("the host has no room for another thread's stack");
    Span stack = {guard + GUARD_BYTES, STACK_BYTES};
    span_protect(stack, PROT_READ | PROT_WRITE);
    // Tops that were equally aligned would all fall into the same few cache sets.
    static size_t created;
    stack.bytes -= created++ % 61 * 320;
    return stack;
}

static Span packed_stack_create(void) {
    static char *slab;
    static size_t created;
    size_t slot = created++ % PACKED_PER_SLAB, bytes = (size_t)PACKED_PER_SLAB * PACKED_BYTES;
    if (!slot) {
        slab = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (slab == MAP_FAILED)
            violation("the host has no room for the stacks of a cooperative launch");
        // Most threads touch one page, and huge pages would make all the rest resident.
        madvise(slab, bytes, MADV_NOHUGEPAGE);
    }
    return (Span){slab + slot * PACKED_BYTES, PACKED_BYTES - slot % 7 * 320};
}

#if defined(__x86_64__) && !defined(CUDASIM_PORTABLE_FIBERS)

// swapcontext makes a system call for the signal mask, which makes it about 30 times slower than this.
struct Fiber {
    void *stack_pointer;
};

enum { SAVED_REGISTERS = 6 };

__asm__(".pushsection .text\n"
        ".globl fiber_switch\n"
        ".hidden fiber_switch\n"
        ".type fiber_switch, @function\n"
        "fiber_switch:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        ".size fiber_switch, . - fiber_switch\n"
        ".popsection");

// The first switch "returns" into main, and leaves the stack aligned as a call would.
static void prepare(Fiber *fiber, Span stack, void (*main)(void)) {
    uintptr_t *return_address = (uintptr_t *)(stack.start + stack.bytes) - 2;
    *return_address = (uintptr_t)main;
    fiber->stack_pointer = return_address - SAVED_REGISTERS;
}

#else

struct Fiber {
    ucontext_t context;
};

static void prepare(Fiber *fiber, Span stack, void (*main)(void)) {
    ucontext_t *context = &fiber->context;
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack.start, .ss_size = stack.bytes};
    makecontext(context, main, 0);
}

void fiber_switch(Fiber *from, Fiber *to) {
    swapcontext(&from->context, &to->context);
}

#endif

Fiber *fiber_create(void (*main)(void)) {
    Fiber *fiber = allocate(sizeof *fiber);
    if (main)
        prepare(fiber, stack_create(), main);
    return fiber;
}

Fiber *fiber_create_packed(void (*main)(void)) {
    Fiber *fiber = allocate(sizeof *fiber);
    prepare(fiber, packed_stack_create(), main);
    return fiber;
}
