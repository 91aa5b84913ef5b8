// Chooses how each op of a graph runs, from trials on the device itself. No candidate is used untried.
//
// Candidates may span several ops, and overlap. Each such span gets a contest, and the program is the
// quickest way through the graph by the winners' times. So the verdicts alone fix it, and whoever has the
// same verdicts computes the same bits.
#pragma once

#include "core/graph/program.h"
#include "core/graph/verdicts.h"

typedef struct {
    Verdicts verdicts;
    bool holds_contests;  // otherwise, ops without a verdict keep their plain kernels
    bool may_branch;      // which takes more memory, and changes no bit
    bool keeps_ops_apart; // no call takes several

    // The candidates in the used verdicts: [{layer, ops, input, candidate}], with `nanoseconds` or `reason`.
    json_t *timed, *dropped;
} Tuner;

// It starts out holding no contests. `folder`, where verdicts are cached, may be NULL. A zeroed Tuner may be
// closed.
bool tuner_open(Tuner *tuner, const Backend *backend, const char *folder);
void tuner_close(Tuner *tuner);

// program_compile, with the kernels that the verdicts choose.
bool tuner_compile(Tuner *tuner, Program *program, Graph *graph, Backend *backend);
