// The matrix product with its operands rounded to bf16, and its sums in F32. AVX512-BF16 multiplies two
// neighbours in depth at once, so the place of one float holds such a pair.
//
// Only the AVX-512 build rounds. In the others, which are never asked to, these are plain products.
#pragma once

#include "kernels/cpu/simd/gemm.h"

// In place: panel[depth, width] becomes the pairs [depth / 2, width], rounded up. LANES divides the width.
void round_panel(float *panel, int64_t depth, int64_t width);

// `b` is panels that went through round_panel and start `b_panel` apart. `a` is floats, with a stride of 1
// one way or the other. It fetches only `lookahead`, and takes no `bias` and no `rectifies`.
void gemm_rounded(const Gemm *product, int64_t b_panel);
