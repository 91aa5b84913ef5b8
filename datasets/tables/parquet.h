// Parquet, through DuckDB's library, which is loaded only when such a file is met.
#pragma once

#include "datasets/cache/scratch.h"
#include "datasets/cache/text_file.h"

bool is_parquet(const TextOrigin *origin);

bool parquet_to_csv(const TextOrigin *origin, Scratch *csv);
