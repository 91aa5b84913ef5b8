// Each case is a tiny CUDA program that runs in a process of its own.
#pragma once

#include "tests/cudasim/self-test/kernels.h"

#include <stdbool.h>

typedef struct {
    const char *name;
    void (*program)(int variant);
    int variant;
    const char *complaint; // part of the message that it must die with, or NULL if it must pass silently
    const char *setting;   // NAME=VALUE
    int seeds;             // further seeds to try after 0
} Case;

// Each ends with a case without a name.
extern const Case memory_cases[], stream_cases[], capture_cases[], branch_cases[], kernel_cases[],
    cublas_cases[], cublaslt_cases[], cudnn_cases[], nccl_cases[], timing_cases[], environment_cases[];

// A program's own checks. A complaint may name them: "expected ...".
#define EXPECT(condition) ((condition) ? (void)0 : expectation_failed(#condition, __FILE__, __LINE__))
#define OK(call) EXPECT((call) == 0)
_Noreturn void expectation_failed(const char *condition, const char *file, int line);

// The variant of a program that does everything properly.
enum { RIGHT };

// Made before the program and released after it, as is what the next four return.
extern cudaStream_t stream, other_stream;

float *device_floats(size_t count);
float *pinned_floats(size_t count);
cudaEvent_t event_with(unsigned flags);
cudaEvent_t new_event(void); // untimed

// For all that the other stream holds so far.
void wait_for(cudaStream_t waiter, cudaStream_t other);

// Of `stream`. The caller destroys the result.
void begin_capture(void);
cudaGraphExec_t end_capture(void);

void upload(void *to, const void *from, size_t bytes);
void download(void *to, const void *from, size_t bytes); // and wait for it
float first_value(const float *device_values);
