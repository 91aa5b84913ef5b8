# A libFuzzer target for each tests/fuzz/fuzz_NAME.c. Included by tests.mk.
# What a target learns stays in build/fuzz/NAME.corpus. A finding is saved as build/fuzz/NAME-crash-..., which
# build/fuzz/fuzz-NAME takes as an argument to run it again.

FUZZ_SECONDS ?= 180
FUZZ_CC ?= clang
FUZZ := $(BUILD)/fuzz
FUZZED := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
STAND_INS := $(ISAS:%=-Wl$(comma)--defsym=cpu_kernels_%=fuzz_no_kernels) -Wl$(comma)--wrap=file_read_all

.PHONY: fuzz fuzzers fuzz-seeds test-fuzz-seeds $(FUZZED:%=fuzz-%)

fuzz: $(FUZZED:%=fuzz-%)

$(FUZZED:%=fuzz-%): fuzz-%: fuzzers fuzz-seeds
	@mkdir -p $(FUZZ)/$*.corpus
	$(FUZZ)/$@ -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=10 -malloc_limit_mb=500 -verbosity=0 \
	    -print_funcs=0 -print_final_stats=1 -dict=$(FUZZ)/seeds/$*.dict -artifact_prefix=$(FUZZ)/$*- \
	    $(FUZZ)/$*.corpus $(FUZZ)/seeds/$*

fuzzers: | packages-build packages-fuzz
	@$(MAKE) BUILD=$(FUZZ) CC='$(FUZZ_CC)' CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' $(FUZZED:%=$(FUZZ)/fuzz-%)

fuzz-seeds: | packages-test
	@$(PYTHON) tests/fuzz/seeds.py $(FUZZ)/seeds

# From an archive, a target takes only the files that it needs.
$(BUILD)/fuzzed.a: $(call objects,$(LIBRARY_SOURCES) $(filter-out cmd/main.c,$(COMMAND_SOURCES)))
	@rm -f $@
	@$(AR) rcs $@ $^

fuzz_parts = $(call objects,tests/fuzz/fuzz_%.c tests/fuzz/fuzz.c tests/fuzz/$(1).c) $(BUILD)/fuzzed.a

$(FUZZED:%=$(BUILD)/fuzz-%): $(BUILD)/fuzz-%: $(call fuzz_parts,mutate)
	@echo "link $@"
	@$(LINK) -fsanitize=fuzzer $^ $(STAND_INS) $(LIBRARIES) -o $@

$(FUZZED:%=$(BUILD)/replay/%): $(BUILD)/replay/%: $(call fuzz_parts,replay)
	@mkdir -p $(@D)
	@$(LINK) $^ $(STAND_INS) $(LIBRARIES) -o $@

# With the usual compiler, each target goes through its seeds, so that both keep up with the code.
test-unit: test-fuzz-seeds

test-fuzz-seeds: $(FUZZED:%=$(BUILD)/replay/%) fuzz-seeds
	@set -e; for name in $(FUZZED); do echo "seeds of $$name"; $(BUILD)/replay/$$name $(FUZZ)/seeds/$$name/*; done
