// A float as text. printf takes longer over a few probabilities than a small model takes to compute them.
#pragma once

#include "core/base/text.h"

// A finite value in the form of %.9g, with the fewest digits, from 7 on, that give it back.
ShortText format_float(float value);
