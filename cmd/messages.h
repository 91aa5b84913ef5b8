// Notes, errors and progress bars on standard error.
#pragma once

#include "core/base/common.h"

// From now on, notices are shown or, with `quiet`, dropped.
void messages_listen(bool quiet);

// From now on, a note that was given before is not given again.
void messages_skip_repeats(void);

// This thread's latest error.
void messages_print_error(void);
