// What the libFuzzer targets share. Beside a sanitizer's report, a finding is any failure that does not
// refuse its input with a reason. No target opens a path that its input names, or downloads anything.
#pragma once

#include "cmd/job.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;

// Takes the start of `rest`, up to a line "--next--", so that one input can hold several files.
Bytes fuzz_next_part(Bytes *rest);

// Takes the first byte of `rest`, as a number below `count`.
int fuzz_choose(Bytes *rest, int count);

// PROGRAM.files
const char *fuzz_folder(void);

// Writes a file in that folder, and returns its path.
const char *fuzz_write(Pool *pool, const char *name, Bytes content);

// Returns `ok`, where that is true or the input was refused.
bool fuzz_accepted(bool ok);

// For what must succeed whatever the input.
void fuzz_require(bool holds, const char *what);

// Reads a config whose paths start in that folder. Includes are refused.
bool fuzz_read_config(Pool *pool, Bytes text, Job *job);

// Gives the job a dataset of the kind that its config asks for, with no samples behind it.
void fuzz_make_up_data(Job *job);

// Asks a model for the samples of a file, and then for its lines, as `predict` does.
void fuzz_predict(const Job *job, const char *path);

// Opens and reads the data of this `data` section as `run` does, then asks for `other` as `predict` does.
void fuzz_data(Pool *pool, const char *section, const char *loss, const char *other);
