# Tests and benchmarks. Included by the Makefile.

# Debian's own Python, because that is the one its pytest and NumPy packages serve.
PYTHON ?= $(firstword $(wildcard /usr/bin/python3) python3)
# Which of the marks in pyproject.toml a test must have or lack.
MARKS = not release
PYTEST = $(PYTHON) -m pytest -q -p no:cacheprovider -n auto --maxprocesses 8 -m '$(MARKS)'
UNIT_SOURCES := $(wildcard tests/unit/*.c)
# Suites share the cores, where a thread that spins at a barrier only delays the one that it waits for.
PASSIVE := OMP_WAIT_POLICY=passive
# The kernels of the last of these instruction sets stand in for those that are not built.
stand_in = $(patsubst %,-Wl$(comma)--defsym=cpu_kernels_%=cpu_kernels_$(lastword $(1)),$(filter-out $(1),$(ISAS)))

MICROMAMBA ?= $(shell command -v micromamba)
CONDA_CREATE = $(MICROMAMBA) create --quiet --yes --no-pyc --override-channels --channel conda-forge --prefix
DUCKDB := $(or $(TRAINER_DUCKDB),$(if $(MICROMAMBA),$(BUILD)/conda-duckdb/lib/libduckdb.so))

# Threads share work in the same way with every instruction set, so one stands in for all.
RACES := $(BUILD)/races
COVERED := $(BUILD)/coverage

.PHONY: coverage test test-release test-unit test-e2e test-optimized test-races test-programs bench bench-threads count-cores

# The sanitized build takes some of these objects from another.
UNIT_OBJECTS = $(LIBRARY_OBJECTS) $(call objects,$(UNIT_SOURCES))

include tests/sanitized/sanitized.mk

$(BUILD)/unit-tests: $(UNIT_OBJECTS)
	@echo "link $@"
	@$(LINK) $^ $(LIBRARIES) -lcmocka -o $@

$(call objects,$(UNIT_SOURCES)): | packages-test

test-programs: $(BUILD)/trainer $(BUILD)/unit-tests

# The parts are targets of their own, so that one's build fills the cores that another's tests leave idle.
test: test-unit test-optimized test-sanitized test-faults test-cuda

# The tests of Parquet skip without DuckDB's library.
$(BUILD)/conda-duckdb/lib/libduckdb.so:
	@$(CONDA_CREATE) $(abspath $(BUILD)/conda-duckdb) libduckdb

test-release: $(DUCKDB)
	@$(addprefix TRAINER_DUCKDB=,$(abspath $(DUCKDB))) $(MAKE) MARKS= SANITIZED_ISAS='$(ISAS)' UNSANITIZED= test-unit test-e2e test-sanitized test-races test-faults \
	    test-cuda $(if $(HAVE_CUDA),test-nvcc test-dist)

test-unit: $(BUILD)/unit-tests
	$(PASSIVE) $<

test-optimized: MARKS = (optimized or both_builds or many_runs) and not release

test-e2e test-optimized: $(BUILD)/trainer $(BUILD)/trainer-mpi.so | packages-test
	TRAINER=$(abspath $<) $(PYTEST) tests/e2e

$(BUILD)/trainer-races: $(LIBRARY_OBJECTS) $(call objects,$(COMMAND_SOURCES) tests/races/regions.c)
	@echo "link $@"
	@$(LINK) $^ -Wl,--wrap=GOMP_parallel $(LIBRARIES) -o $@

THREADED_TESTS := $(addprefix tests/e2e/,test_background.py test_predict_follow.py \
    test_tables.py::test_a_large_file_is_read_whole_or_named_as_cut)

test-races: | packages-build packages-test
	@$(MAKE) BUILD=$(RACES) CFLAGS='-O0 -g1 -fsanitize=thread' ISAS=portable LDFLAGS='$(LDFLAGS) $(call stand_in,portable)' $(RACES)/trainer-races
	TRAINER=$(abspath $(RACES))/trainer-races TRAINER_SANITIZED=1 $(PYTEST) $(THREADED_TESTS)
	$(PASSIVE) TRAINER=$(abspath $(RACES))/trainer-races $(PYTEST) tests/e2e/test_parts.py \
	    tests/e2e/test_cpu.py::test_threads_agree_closely_and_repeat_exactly -k 'not bf16'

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
test-cuda test-nvcc:
	@echo "No CUDA toolkit was found, so the CUDA backend is neither built nor tested."
	@test -z "$(NEED_CUDA)"
endif

$(BUILD)/venv-%/ready: scripts/requirements-%.txt | packages-%
	@echo "Installing the Python packages in $< into $(@D)"
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install --quiet --no-compile --disable-pip-version-check -r $<
	@touch $@

include tests/peers/peers.mk
include tests/lint.mk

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
