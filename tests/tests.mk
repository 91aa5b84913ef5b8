# Tests, linters and benchmarks. Included by the Makefile.

# Debian's own Python, because that is the one its pytest and NumPy packages serve.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
# Which of the marks in pyproject.toml a test must have or lack.
MARKS = not release
PYTEST = $(PYTHON) -m pytest -q -p no:cacheprovider -n auto --maxprocesses 8 -m '$(MARKS)'
UNIT_SOURCES := $(wildcard tests/unit/*.c)
SANITIZED := $(BUILD)/sanitized
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# The kernels of the last of these instruction sets stand in for those that are not built.
stand_in = $(patsubst %,-Wl$(comma)--defsym=cpu_kernels_%=cpu_kernels_$(lastword $(1)),$(filter-out $(1),$(ISAS)))
SANITIZED_ISAS = $(filter-out avx512,$(ISAS))
# At a fixed address, because relocating the sanitizers' tables would take longer than most tests.
AS_SANITIZED = BUILD=$(SANITIZED) CFLAGS='$(SANITIZE) -fno-pie' ISAS='$(SANITIZED_ISAS)' \
    LDFLAGS='$(LDFLAGS) -no-pie $(call stand_in,$(SANITIZED_ISAS))'

# Races are in the loader and the background, not in the kernels, so one instruction set stands in for all.
RACES := $(BUILD)/races
COVERED := $(BUILD)/coverage

.PHONY: coverage test test-release test-unit test-e2e test-optimized test-sanitized test-races test-programs test-peers bench bench-threads count-cores lint lint-format lint-scripts format

$(BUILD)/unit-tests: $(LIBRARY_OBJECTS) $(call objects,$(UNIT_SOURCES))
	@echo "link $@"
	@$(LINK) $^ $(LIBRARIES) -lcmocka -o $@

$(call objects,$(UNIT_SOURCES)): | packages-test

test-programs: $(BUILD)/trainer $(BUILD)/unit-tests

# The parts are targets of their own, so that one's build fills the cores that another's tests leave idle.
test: test-unit test-optimized test-sanitized test-races test-faults test-cuda

test-release:
	@$(MAKE) MARKS= SANITIZED_ISAS='$(ISAS)' test-unit test-e2e test-sanitized test-races test-faults test-cuda $(if $(HAVE_CUDA),test-dist)

test-unit: $(BUILD)/unit-tests
	$<

test-optimized: MARKS = (optimized or both_builds or many_runs) and not release
test-sanitized: MARKS = (both_builds or not many_runs) and not release

test-e2e test-optimized: $(BUILD)/trainer $(BUILD)/trainer-mpi.so | packages-test
	TRAINER=$(abspath $<) $(PYTEST) tests/e2e

test-sanitized: | packages-build packages-test
	@$(MAKE) $(AS_SANITIZED) test-programs
	TRAINER_SANITIZED=1 $(SANITIZED)/unit-tests
	TRAINER=$(abspath $(SANITIZED))/trainer TRAINER_SANITIZED=1 $(PYTEST) tests/e2e

test-races: | packages-build packages-test
	@$(MAKE) BUILD=$(RACES) CFLAGS='-O0 -g1 -fsanitize=thread' ISAS=portable LDFLAGS='$(LDFLAGS) $(call stand_in,portable)' $(RACES)/trainer
	TRAINER=$(abspath $(RACES))/trainer TRAINER_SANITIZED=1 $(PYTEST) tests/e2e/test_background.py tests/e2e/test_predict_follow.py tests/e2e/test_tables.py::test_a_large_file_is_read_whole_or_named_as_cut

# Only these parts count their lines, because counting would slow the kernels many times over.
$(call objects,$(filter core/% datasets/%,$(LIBRARY_SOURCES))): private COMPILE += $(COUNTING)

coverage: | packages-build packages-test packages-mpi packages-coverage
	@$(MAKE) BUILD=$(COVERED) CFLAGS=-O2 COUNTING='-Og --coverage' LDFLAGS='$(LDFLAGS) --coverage' \
	    test-programs $(COVERED)/trainer-mpi.so
	@find $(COVERED) -name '*.gcda' -delete
	$(COVERED)/unit-tests
	TRAINER=$(abspath $(COVERED))/trainer $(PYTEST) tests/e2e
	@short=; for part in core datasets; do \
	    echo "$$part, with the lines that never ran in $(COVERED)/$$part.txt:"; \
	    gcovr --filter $$part/ --txt $(COVERED)/$$part.txt --print-summary --fail-under-line 90 $(COVERED) || short=yes; \
	done; test -z "$$short"

include tests/fuzz/fuzz.mk
include tests/faults/faults.mk
include tests/arm/arm.mk

ifdef HAVE_CUDA
include tests/cuda/cuda.mk
else
test-cuda:
	@echo "No CUDA toolkit was found, so the CUDA backend is neither built nor tested."
	@test -z "$(NEED_CUDA)"
endif

$(BUILD)/venv-%/ready: scripts/requirements-%.txt | packages-%
	@echo "Installing the Python packages in $< into $(@D)"
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

# PEER_PYTHON=python uses a Python that has PyTorch already.
PEER_PYTHON ?= $(BUILD)/venv-peers/bin/python
PEERS := $(BUILD)/trainer $(if $(filter $(BUILD)/%,$(PEER_PYTHON)),$(BUILD)/venv-peers/ready)

test-peers: $(PEERS)
	TRAINER=$(abspath $(BUILD))/trainer $(PEER_PYTHON) -m pytest -q tests/peers

bench: $(PEERS)
	$(PEER_PYTHON) scripts/bench.py --trainer $(BUILD)/trainer --chart $(BUILD)/speed.svg $(WORKLOADS)
	$(if $(WORKLOADS),,$(PEER_PYTHON) scripts/bench_pretrained.py --trainer $(BUILD)/trainer $(SENTENCES:%=--sentences %))

bench-threads: $(PEERS)
	$(PEER_PYTHON) scripts/bench.py --trainer $(BUILD)/trainer --scaling --chart $(BUILD)/threads.svg $(WORKLOADS)

# The program with tests/cores/census.c between it and its threads.
$(BUILD)/trainer-census: $(LIBRARY_OBJECTS) $(call objects,$(COMMAND_SOURCES) tests/cores/census.c)
	@echo "link $@"
	@$(LINK) $^ -Wl,--wrap=parallel_for,--wrap=onednn_multiply,--wrap=engine_step $(LIBRARIES) -o $@

count-cores: $(BUILD)/trainer-census $(PEERS)
	$(PEER_PYTHON) scripts/count_cores.py --trainer $< $(WORKLOADS)

FORMATTED := $(shell find cmd core datasets kernels tests -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')
TIDIED := $(patsubst %,$(BUILD)/tidy/%,$(filter %.c,$(FORMATTED)))

# The paths that the analyzer follows from each function. Its own 225000 would take ten minutes of CI.
TIDY_NODES ?= 10000

lint: lint-format lint-scripts $(TIDIED)

lint-format: | packages-lint
	@clang-format --dry-run --Werror $(FORMATTED)

lint-scripts: $(BUILD)/venv-lint/ready
	shellcheck .ci/run scripts/*.sh
	$(<D)/bin/ruff check .
	$(<D)/bin/ruff format --check .
	$(<D)/bin/mypy --strict --ignore-missing-imports --allow-subclassing-any --allow-untyped-decorators scripts

$(BUILD)/tidy/kernels/cpu/simd/%: TIDY_FLAGS = -DISA_BUILD_$(lastword $(ISAS)) $(ISA_FLAGS_$(lastword $(ISAS)))

$(BUILD)/tidy/kernels/mpi/%: TIDY_FLAGS = $(patsubst -I%,-isystem %,$(filter -I%,$(shell $(MPICC) -show)))

$(BUILD)/tidy/%: % .clang-tidy $(filter %.h,$(FORMATTED)) | $(REGISTRIES) packages-build packages-lint packages-mpi
	@echo "clang-tidy $<"
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(LANGUAGE) $(WARNINGS) $(TIDY_FLAGS) \
	    -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES) >$@ 2>&1 || { cat $@; exit 1; }

format:
	@clang-format -i $(FORMATTED)
