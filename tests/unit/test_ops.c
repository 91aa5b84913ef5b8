// Every op's samples, on every instruction set and several thread counts, against its reference kernel.
#include "tests/unit/unit.h"

#include "core/graph/op_check.h"
#include "kernels/cpu/cpu.h"

// Odd and large counts reach the ways of dividing work that two threads do not.
static const int thread_counts[] = {1, 2, 7};

// Under the sanitizers each instruction set takes one count, and the machine's widest takes those left over.
static bool is_tried(Isa isa, int turn) {
    int narrower = 0, wider = 0;
    for (Isa other = 0; other < ISA_COUNT; other++) {
        narrower += other < isa && isa_supported(other);
        wider += other > isa && isa_supported(other);
    }
    return !is_sanitized() || turn == narrower || (!wider && turn > narrower);
}

static void matches_reference(void **state) {
    const OpType *type = *state;
    Backend *backends[ISA_COUNT * COUNT_OF(thread_counts)];
    OpCheck results[COUNT_OF(backends)];
    int count = 0;
    for (Isa isa = 0; isa < ISA_COUNT; isa++)
        for (int i = 0; i < COUNT_OF(thread_counts) && isa_supported(isa); i++)
            if (is_tried(isa, i)) {
                assert_ok(backends[count] = cpu_open(isa, thread_counts[i]));
                backends[count++]->has_spare_adders = (isa + i) % 2; // both ways, on any processor
            }
    assert_ok(op_check(type, backends, count, results));
    for (int i = 0; i < count; i++) {
        assert_true(results[i].cases >= type->sample_count);
        backends[i]->close(backends[i]);
    }
}

int test_ops(void) {
    return run_for_op_types("ops", matches_reference, NULL);
}
