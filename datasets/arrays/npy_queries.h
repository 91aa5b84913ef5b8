// Arrays to predict.
#pragma once

#include "datasets/common/data_type.h"

// Arrays of samples, or a line of numbers for each, laid out and scaled as the training data was. Several
// inputs are an archive, a file for each, or one line with all their numbers, in the order of the model's.
extern const QueryReader array_queries;
