// Finds conflicts between the work about to run and its rivals: work on other streams, finished or not,
// that nothing orders against it. Declared accesses are compared. A kernel declares none, so it runs with
// its rivals' pages protected. Races may be missed, but whatever is reported is one.
#pragma once

#include "tests/cudasim/work.h"

// Compares two chains, and remembers the rival's accesses if `chain` has a kernel.
void race_check(const Work *chain, const Work *rival);

// Around the execution of the chain.
void race_watch(void);
void race_forget(void);

// Whether a fault was only a neighbour of a watched span, and the access may be tried again.
bool race_handle_fault(const char *work, const void *address);
