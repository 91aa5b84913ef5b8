// A prepared table as a Source. Its inputs are `columns`, `text`, or both in that order.
#pragma once

#include "datasets/common/data_type.h"
#include "datasets/tables/table.h"

// As DataType's `open` and `fit`.
Source *table_source_open(Pool *pool, const DataType *type, const SourceRequest *request);
bool table_source_fit(Pool *pool, Source *source, const Split *train, const Schema *inherited,
                      Schema *fitted);

// What each record has in the column of `file`, for a table that was opened with that key.
bool table_source_files(Pool *pool, const Source *source, Names *files);
