// The CPU backend.
#pragma once

#include "core/graph/backend.h"

typedef enum { ISA_PORTABLE, ISA_AVX2, ISA_AVX512, ISA_NEON, ISA_COUNT } Isa;

const char *isa_name(Isa isa);
bool isa_supported(Isa isa);

// The widest instruction set of this processor, or the one that TRAINER_ISA names.
bool isa_choose(Isa *isa);

// Use the backend from the thread that opened it.
Backend *cpu_open(Isa isa, int threads);
