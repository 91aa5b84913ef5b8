// One pass over a source, in order and in small pieces.
#pragma once

#include "core/train/dataset.h"

typedef struct {
    Range records;
    const void *inputs, *targets; // of those records; NULL where not asked for
} Piece;

typedef enum { SCAN_INPUTS = 1, SCAN_TARGETS = 2 } ScanParts;

typedef bool PieceVisitor(void *context, const Piece *piece);

bool scan_source(const Source *source, int parts, PieceVisitor *visit, void *context);
