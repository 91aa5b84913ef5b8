// From a table's records to the model's inputs: a missing number is filled in, and a category becomes a one
// among zeros, or its number.
#pragma once

#include "datasets/tables/prepared_table.h"

typedef struct {
    const Column *column; // the model's
    int slot;
    // Among the column's categories, by the table's word numbers; NULL where they are the same.
    const int *places;
    int missing_place; // -1, like the place of an unknown word, gives all zeros
    int first_input;
    int first_number; // of its categories, where they are numbered
} Feature;

typedef struct {
    Feature *features;
    int count;
    bool is_plain; // numbers only, from the slots 0, 1, 2, ...
    float *fills;  // of those
} Encoder;

// Matches the model's columns by name to those of `table`. Without one, slots and words are the model's own.
bool encoder_make(Pool *pool, const Columns *model, const PreparedTable *table, const char *path,
                  Encoder *encoder);

void encoder_run(const Encoder *encoder, const float *record, float *inputs);

// The cell that a feature had, as far as the inputs still show it.
void feature_print(const Feature *feature, const float *inputs, FILE *out);

// Learns fills, categories and normalisation. `records` is the training split of the table's own records.
bool features_fit(Pool *pool, const PreparedTable *table, const Split *records, FeatureRules rules,
                  Schema *fitted);
