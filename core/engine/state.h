// Moves a parameter's values between the host of rank 0 and whichever devices keep them. Where they are
// sharded, the other ranks must be in state_serve meanwhile.
#pragma once

#include "core/engine/engine.h"

// Some of a parameter's values, or of one of the arrays that go with it.
typedef struct {
    Storage storage;
    const Parameter *parameter;
    Range values;
} StatePiece;

bool state_read(Engine *engine, StatePiece piece, float *values);
bool state_write(Engine *engine, StatePiece piece, const float *values);

// Rank 0 calls this after its reads and writes, whether they were `ok` or not, and gets that back. The others
// call it at once, and it returns when rank 0 has finished.
bool state_serve(Engine *engine, bool ok);
