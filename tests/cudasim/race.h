// Finds conflicts between the work about to run and its rivals: work on other streams or branches, finished
// or not, that nothing orders against it. Declared accesses are compared. A kernel declares none, so it runs
// with its rivals' pages protected. Races may be missed, but whatever is reported is one.
#pragma once

#include "tests/cudasim/work.h"

// Compares two chains, and remembers the rival's accesses if `chain` has a kernel.
void race_check(const Work *chain, const Work *rival);

// The same for two pieces of one graph, without what follows them in its chain.
void race_check_piece(const Work *work, const Work *rival);

// Around the execution. The first `kept` watches stay, so that a piece can add its own to its graph's.
void race_watch(void);
void race_forget_after(size_t kept);
size_t race_watch_count(void);

// Whether a fault was only a neighbour of a watched span, and the access may be tried again.
bool race_handle_fault(const char *work, const void *address);
