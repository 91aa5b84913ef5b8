# The formatters and linters. Included by tests.mk.

FORMATTED := $(shell find cmd core datasets kernels tests -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')
TIDIED := $(filter %.c,$(FORMATTED))

# Most kernels are checked as portable ones, which is several times as quick as with immintrin.h. The rest have code
# for one instruction set, or make the analyzer see null pointers in the portable loads.
WIDE_SOURCES := $(shell grep -l ISA_BUILD_ $(SIMD_SOURCES)) $(patsubst %,kernels/cpu/simd/%.c,column_embedding relative_attention)
# Starting clang-tidy takes as long as checking most files, so it is given a folder at a time. Its checks of a
# va_list work only in the first file.
TIDIED_ALONE := $(shell grep -l va_list $(TIDIED)) $(WIDE_SOURCES)
TIDIED_TOGETHER := $(filter-out $(TIDIED_ALONE),$(TIDIED))
TIDIED_FOLDERS := $(sort $(dir $(TIDIED_TOGETHER)))

# The paths that the analyzer follows from each function. Its own 225000 would take ten minutes of CI.
TIDY_NODES ?= 10000
TIDY_NEEDS := .clang-tidy $(filter %.h,$(FORMATTED)) | $(REGISTRIES) packages-build packages-lint packages-mpi
tidy = mkdir -p $(@D); clang-tidy --quiet $(1) -- $(LANGUAGE) $(WARNINGS) $(TIDY_FLAGS) \
    -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES) >$@ 2>&1 || { cat $@; exit 1; }

.PHONY: lint lint-format lint-scripts format

lint: lint-format lint-scripts $(TIDIED_FOLDERS:%=$(BUILD)/tidy/%together) $(TIDIED_ALONE:%=$(BUILD)/tidy/%)

lint-format: | packages-lint
	@clang-format --dry-run --Werror $(FORMATTED)

lint-scripts: $(BUILD)/venv-lint/ready
	shellcheck .ci/run scripts/*.sh
	$(<D)/bin/ruff check .
	$(<D)/bin/ruff format --check .
	$(<D)/bin/mypy --strict --ignore-missing-imports --allow-subclassing-any --allow-untyped-decorators scripts

$(WIDE_SOURCES:%=$(BUILD)/tidy/%): TIDY_FLAGS = -DISA_BUILD_$(lastword $(ISAS)) $(ISA_FLAGS_$(lastword $(ISAS)))

$(BUILD)/tidy/kernels/mpi/%: TIDY_FLAGS = $(patsubst -I%,-isystem %,$(filter -I%,$(shell $(MPICC) -show)))

$(BUILD)/tidy/%.c: %.c $(TIDY_NEEDS)
	@echo "clang-tidy $<"
	@$(call tidy,$<)

$(foreach file,$(TIDIED_TOGETHER),$(eval $(BUILD)/tidy/$(dir $(file))together: $(file)))

$(BUILD)/tidy/%/together: $(TIDY_NEEDS)
	@echo "clang-tidy $*/"
	@$(call tidy,'--checks=-clang-analyzer-valist.*' $(filter %.c,$^))

format:
	@clang-format -i $(FORMATTED)
