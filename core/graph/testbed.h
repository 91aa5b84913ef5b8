// Some ops of a graph with memory of their own, full of noise, on which ways to run them are compared.
#pragma once

#include "core/graph/program.h"

// A tensor that exists before the ops run, or one that they leave behind.
typedef struct {
    const Tensor *tensor;
    Interval domain;         // of an input
    int64_t expected_offset; // of a result
} TestTensor;

// It always needs testbed_close.
typedef struct {
    Backend *backend;
    OpSpan span;
    Pool pool;
    TestTensor *inputs, *results;
    int input_count, result_count;

    // Each storage has only the part that the ops use, so its base may lie before its block.
    Range used[STORAGE_COUNT];
    void *blocks[STORAGE_COUNT], *expected;
    int64_t expected_bytes, workspace_offset;
    Memory memory;
} Testbed;

// For calls that the memory plan has not seen. It gives the span's arena tensors offsets, which the plan will
// overwrite.
bool testbed_open(Testbed *bed, Backend *backend, Graph *graph, OpSpan span);

// For a program that is planned.
bool testbed_open_program(Testbed *bed, const Program *program, const Graph *graph);

void testbed_close(Testbed *bed);

// Gives the prepared calls of a span one workspace, after its tensors.
bool testbed_fit(Testbed *bed, CallList *list);

// Runs the list on the same inputs as every time, and hashes its results unless `digest` is NULL.
bool testbed_run(Testbed *bed, CallList *list, uint64_t *digest);

// The latest results become the expected ones, in the room that the first of these allocates.
bool testbed_make_room_to_expect(Testbed *bed);
bool testbed_expect(Testbed *bed);

// Fails where the latest results are further from the expected ones than rounding explains.
bool testbed_check(Testbed *bed);
