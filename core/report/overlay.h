// The curves of several runs, read from their metrics.csv and laid over one another.
#pragma once

#include "core/report/trial_text.h"

typedef struct {
    const char *folder;
    const char *label; // runs that have one colour share the first one's
    int place;         // from 0; the first places get the colours, and the rest are grey
    double batch_size; // NaN where it is not known
} OverlaidRun;

// A chart for each validation score, the first of them wide, and one of the training loss. The runs are in
// the order of their places, and only the first 60 are drawn.
bool overlay_draw(FILE *out, const OverlaidRun *runs, int count, const Measures *scores);
