// The one symbol that each instruction set's build exports.
#include "kernels/cpu/kernel.h"

#define REGISTER(name) extern const CpuKernel name;
#include "generated/CpuKernel.h"
#undef REGISTER

const CpuKernel *const cpu_kernels[] = {
#define REGISTER(name) &(name),
#include "generated/CpuKernel.h"
    NULL,
};
