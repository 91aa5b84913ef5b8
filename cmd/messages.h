// Notes, errors and progress bars on standard error.
#pragma once

#include "core/base/common.h"

// From now on, notices are shown or, with `quiet`, dropped.
void messages_listen(bool quiet);

// This thread's latest error.
// From now on, a note that was given before is not given again.
void messages_skip_repeats(void);

void messages_print_error(void);
