// A graph that is ready to run on one backend: every op prepared, every tensor placed.
#pragma once

#include "core/graph/backend.h"
#include "core/graph/graph.h"

enum { TENSOR_ALIGNMENT = 256 }; // enough for any vector unit and for cuBLAS

typedef struct {
    Backend *backend;
    CallList list;
    int64_t arena_bytes;
    bool saves_memory; // so its plan is packed tightly, and it has no side branch
} Program;

// Lowers the graph, prepares its calls and plans its memory. Every op gets its plain kernel.
// The graph must outlive the program, which needs program_free even after a failure.
bool program_compile(Program *program, Graph *graph, Backend *backend);
void program_free(Program *program);

static inline bool program_run(Program *program, const Memory *memory) {
    return program->backend->run(program->backend, &program->list, memory);
}

// The steps of program_compile.

// Rewrites the graph into the ops that the backend runs. None is a view, and all readers are counted.
bool graph_lower(Graph *graph, const Backend *backend);

// Lowers the graph, and makes room for its calls.
bool program_begin(Program *program, Graph *graph, Backend *backend);

// Prepares the calls, of which only the ops and the candidates are set.
bool program_prepare(Program *program);

// Sets `aside`, and says whether any call is.
bool calls_choose_branches(CallList *list);

// Gives every arena tensor and workspace an offset, sharing memory between those whose lives do not overlap.
bool program_plan(Program *program, Graph *graph);

// Makes each call of a planned list wait for what it needs of the other branch.
void calls_link_branches(CallList *list);
