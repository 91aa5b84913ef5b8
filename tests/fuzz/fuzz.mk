# A libFuzzer target for each tests/fuzz/fuzz_NAME.c. Included by tests.mk.
# What a target learns stays in build/fuzz/NAME.corpus. A finding is saved as build/fuzz/NAME-crash-..., which
# build/fuzz/fuzz-NAME takes as an argument to run it again.

FUZZ_SECONDS ?= 180
FUZZ_CC ?= clang
FUZZ := $(BUILD)/fuzz
FUZZ_SOURCES := $(wildcard tests/fuzz/*.c)
FUZZ_SUPPORT := $(filter-out tests/fuzz/fuzz_%,$(FUZZ_SOURCES))
FUZZERS := $(patsubst tests/fuzz/fuzz_%.c,fuzz-%,$(wildcard tests/fuzz/fuzz_*.c))
NO_KERNELS := $(ISAS:%=-Wl$(comma)--defsym=cpu_kernels_%=fuzz_no_kernels)

.PHONY: fuzz fuzzers $(FUZZERS)

fuzz: $(FUZZERS)

$(FUZZERS): fuzz-%: fuzzers
	@mkdir -p $(FUZZ)/$*.corpus
	$(FUZZ)/$@ -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=10 -malloc_limit_mb=500 -verbosity=0 \
	    -print_funcs=0 -print_final_stats=1 -dict=$(FUZZ)/seeds/$*.dict -artifact_prefix=$(FUZZ)/$*- \
	    $(FUZZ)/$*.corpus $(FUZZ)/seeds/$*

fuzzers: | packages-build packages-fuzz
	@$(MAKE) BUILD=$(FUZZ) CC='$(FUZZ_CC)' CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' $(FUZZERS:%=$(FUZZ)/%)
	@$(PYTHON) tests/fuzz/seeds.py $(FUZZ)/seeds

# From an archive, a target takes only the files that it needs.
$(BUILD)/fuzzed.a: $(call objects,$(LIBRARY_SOURCES) $(filter-out cmd/main.c,$(COMMAND_SOURCES)))
	@rm -f $@
	@$(AR) rcs $@ $^

$(FUZZERS:%=$(BUILD)/%): $(BUILD)/fuzz-%: $(call objects,tests/fuzz/fuzz_%.c $(FUZZ_SUPPORT)) $(BUILD)/fuzzed.a
	@echo "link $@"
	@$(LINK) -fsanitize=fuzzer $^ $(NO_KERNELS) $(LIBRARIES) -o $@

# The usual compiler builds the sources with the tests, so that they keep up with the code.
test-unit: $(call objects,$(FUZZ_SOURCES))
