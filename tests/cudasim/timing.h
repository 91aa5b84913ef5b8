// The model clock's one rule: how long a piece of work takes. The host's own time plays no part, so that
// a program which chooses by speed chooses the same in every run.
#pragma once

#include <stdint.h>

// In nanoseconds, for any kernel, library call, copy or fill that is queued now.
uint64_t timing_of_piece(void);

// A timed event is recorded. With a timing seed, work from here on has another speed.
void timing_begin_stretch(void);
