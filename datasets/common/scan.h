// One pass over a source, in order and in small pieces.
#pragma once

#include "core/data/source.h"

typedef struct {
    Range records;
    const void *fields[MOST_FIELDS]; // of those records; NULL where not asked for
} Piece;

// Some of a schema's fields, as a bit for each place.
typedef uint32_t FieldSet;

#define ALL_FIELDS UINT32_MAX

static inline FieldSet only_field(int place) {
    return (FieldSet)1 << place;
}

typedef bool PieceVisitor(void *context, const Piece *piece);

bool scan_source(const Source *source, FieldSet wanted, PieceVisitor *visit, void *context);
