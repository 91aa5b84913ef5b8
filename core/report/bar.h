// The progress bar, on the last line of standard error. It appears only where that is a terminal.
#pragma once

#include "core/report/terminal.h"

// Shows "LABEL [====    ] 40% DETAIL", cut to the terminal's width.
void bar_draw(const char *label, double fraction, const char *detail);

// Call this before writing anything else.
void bar_clear(void);
