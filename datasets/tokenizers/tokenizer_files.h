// A pretrained model's tokenizer, from whichever files it has to the two that a checkpoint keeps.
#pragma once

#include "core/data/schema.h"

// Makes `schema` one input of tokens, for a run to inherit. `from` is as in model_files_open. Where the files
// would need a download that is not allowed, a note says so and each word counts as one token.
bool tokenizer_find(Pool *pool, const char *from, bool may_download, Schema *schema);
