// Arrays to predict.
#pragma once

#include "datasets/data_type.h"

// Arrays of samples, or a line of numbers for each, laid out and scaled as the training data was.
extern const Asker array_asker;
