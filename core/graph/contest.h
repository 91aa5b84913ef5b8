// The trials behind a verdict. A candidate is dropped unless it plans, launches, agrees with the plain
// kernels, can be recorded, and gives the same bits again. The fastest of the rest wins.
#pragma once

#include "core/graph/program.h"
#include "core/graph/verdicts.h"

enum { VERDICT_KEY_BYTES = 17 }; // a hash in hexadecimal

// Some ops in a row, and the candidates for just those.
typedef struct {
    OpSpan span;
    char key[VERDICT_KEY_BYTES];
    Candidate *candidates;
    int candidate_count;
} Contest;

// Adds the contest's verdict. It lasts only as long as this run where the device had no room for a trial, or
// a candidate refused for want of something that the user can install.
//
// It fails if the plain kernels do, or if a candidate faults the device. Only a new process can then go on,
// so the verdict is left unfinished, with that candidate dropped.
bool contest_hold(const Contest *contest, Backend *backend, Graph *graph, Verdicts *verdicts);

// The same between running a planned and linked program in order, and on its two branches.
bool contest_hold_for_branches(const char *key, Program *program, const Graph *graph, Verdicts *verdicts);

#define BRANCHES_CANDIDATE "two branches"
