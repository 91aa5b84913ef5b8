// Preprocessing as the JSON text that a checkpoint's metadata holds.
#pragma once

#include "core/train/dataset.h"

char *preprocessing_write(Pool *pool, const Preprocessing *preprocessing);
bool preprocessing_read(Pool *pool, const char *text, Preprocessing *preprocessing);
