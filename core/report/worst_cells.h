// The few cells of a confusion matrix that are worth listing.
#pragma once

typedef struct {
    double badness;
    int actual, predicted;
} BadCell;

// `list` starts as zeros. The worst come first, and ties keep their order. Cells that are not bad stay out.
static inline void keep_worst(BadCell *list, int count, BadCell cell) {
    for (int i = count - 1; i >= 0 && cell.badness > list[i].badness; i--) {
        if (i + 1 < count)
            list[i + 1] = list[i];
        list[i] = cell;
    }
}
