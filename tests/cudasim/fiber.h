// Stacks that take turns on one host thread.
#pragma once

typedef struct Fiber Fiber;

// `main` must never return. With NULL, the fiber is a place to keep the caller's own stack.
Fiber *fiber_create(void (*main)(void));

// With a smaller stack and no guard, so that there can be more of them than a process may have mappings.
Fiber *fiber_create_packed(void (*main)(void));

void fiber_switch(Fiber *from, Fiber *to);
