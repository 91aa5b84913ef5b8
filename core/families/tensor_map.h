// Where one of our parameters lies among a pretrained model's tensors, by its family's rules.
#pragma once

#include "core/families/architecture.h"
#include "core/layers/model.h"

enum { MOST_TENSOR_PARTS = 8, MAPPED_MAX_RANK = 8 };

// Some rows of a parameter, which a file holds as one tensor.
typedef struct {
    const char *name, *former_name;  // the second may be NULL
    int rank, dims[MAPPED_MAX_RANK]; // in the file
    int64_t first, count;            // among the parameter's values, in PyTorch's order
    int rows;
} TensorPart;

typedef struct {
    const TensorRule *rule;
    TensorPart parts[MOST_TENSOR_PARTS];
    int count;
} TensorMap;

bool tensor_map(Pool *pool, const Architecture *architecture, const Parameter *parameter, TensorMap *map);

// Whether a tensor's name is `ending`, or ends in a dot and that.
bool name_has_ending(const char *name, const char *ending);

void transpose_floats(const float *from, int64_t rows, int64_t columns, float *to);

// Whether the parameter belongs to the layer that depends on the classes.
bool is_in_head(const Architecture *architecture, const Parameter *parameter);

// Our head gives standardised numbers, and one in a file gives them in the target's own units.
void convert_head_units(const Parameter *parameter, const Normalisation *units, bool to_file, float *values);

// That takes a bias.
bool can_convert_head_units(const Architecture *architecture, const Model *model);
