// A model whose compiled program is compared with its plain op list, run by the reference kernels.
#pragma once

#include "core/graph/program.h"
#include "core/layers/builder.h"

enum { BATCH = 5, CLASSES = 3 };

#define EXCITED_NORM "batch_norm, silu, multiply: [[], [global_avg_pool, dense: 6, sigmoid]]"

typedef struct {
    Pool pool;
    Model model;
    Graph graph;
    Tensor *output, *output_gradient;
    int64_t input_values;
    double *values[STORAGE_COUNT]; // outside the arena
} Trial;

typedef struct {
    int totals, deferred, prologues;
} Fusions;

void build_model(Model *model, const char *text, Shape input, Shape output);

// `image` is one sample.
void trial_build(Trial *trial, const char *text, Shape image, uint64_t key);

// Gives every tensor memory of its own. Returns the sum of output times output gradient.
double trial_run_reference(Trial *trial);
double trial_gradient_length(const Trial *trial);

// Leaves what the program wrote in `memory`.
void trial_run_program(Trial *trial, Program *program, Memory *memory);
void trial_check_same_bits(const Trial *trial, const Memory *one, const Memory *other);

// The distance from the compiled program's gradients to the reference's. Prologues must change no bit.
double trial_run_compiled(Trial *trial, Backend *backend, Fusions *found);
