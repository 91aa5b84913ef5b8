#include "tests/cudasim/fiber.h"

#include "tests/cudasim/allocation.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10 };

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

Fiber *fiber_create(void (*main)(void)) {
    Fiber *fiber = allocate(sizeof *fiber);
    if (!main)
        return fiber;
    // The first switch "returns" into main, and leaves the stack aligned as a call would.
    Span stack = stack_create();
    uintptr_t *return_address = (uintptr_t *)(stack.start + stack.bytes) - 2;
    *return_address = (uintptr_t)main;
    fiber->stack_pointer = return_address - SAVED_REGISTERS;
    return fiber;
}

#else

struct Fiber {
    ucontext_t context;
};

static void prepare(ucontext_t *context, Span stack, void (*main)(void)) {
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stack.start, .ss_size = stack.bytes};
    makecontext(context, main, 0);
}

Fiber *fiber_create(void (*main)(void)) {
    Fiber *fiber = allocate(sizeof *fiber);
    if (main)
        prepare(&fiber->context, stack_create(), main);
    return fiber;
}

void fiber_switch(Fiber *from, Fiber *to) {
    swapcontext(&from->context, &to->context);
}

#endif
