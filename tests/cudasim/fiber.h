// Stacks that take turns on one host thread.
#pragma once

typedef struct Fiber Fiber;

// `main` must never return. With NULL, the fiber is a place to keep the caller's own stack.
Fiber *fiber_create(void (*main)(void));

void fiber_switch(Fiber *from, Fiber *to);
