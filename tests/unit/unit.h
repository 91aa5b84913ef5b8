#pragma once

// cmocka.h needs these first.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail // ours, from error.h, sets the thread's error
#include "core/ops/op.h"

_Noreturn void fail_with_error(const char *file, int line);

#define assert_ok(call) ((call) ? (void)0 : fail_with_error(__FILE__, __LINE__))

// The sanitizers slow arithmetic tenfold, so under them a test leaves out what only repeats the same
// accesses.
bool is_sanitized(void);

// Runs `test` once for each op type that `wanted` accepts, with the type as its state.
int run_for_op_types(const char *group, CMUnitTestFunction test, bool (*wanted)(const OpType *type));

// Each runs one file's tests and returns how many failed.
int test_arrivals(void);
int test_average_precision(void);
int test_base(void);
int test_cpu(void);
int test_decode(void);
int test_download(void);
int test_fusion(void);
int test_gradients(void);
int test_graph(void);
int test_ops(void);
int test_ranks(void);
int test_reader(void);
int test_report(void);
int test_table_threads(void);
int test_tables(void);
int test_unpack(void);
