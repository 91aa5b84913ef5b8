// A graph that is ready to run on one backend: every op prepared, every tensor placed.
#pragma once

#include "core/graph/backend.h"
#include "core/graph/graph.h"

enum { TENSOR_ALIGNMENT = 256 }; // enough for any vector unit and for cuBLAS

typedef struct {
    Backend *backend;
    CallList list;
    int64_t arena_bytes;
} Program;

// Fuses the graph, prepares its ops and plans its memory. The graph must outlive the program, which
// needs program_free even after a failure.
bool program_compile(Program *program, Graph *graph, Backend *backend);
void program_free(Program *program);

static inline bool program_run(Program *program, const Memory *memory) {
    return program->backend->run(program->backend, &program->list, memory);
}

// Gives every arena tensor and workspace an offset, sharing memory between those whose lives do not overlap.
bool program_plan(Program *program, Graph *graph);
