#pragma once

#include <stdint.h>

// to[columns, rows] = from[rows, columns], each with a stride between its rows.
void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t columns, float *to,
               int64_t to_stride);
