# The comparisons with PyTorch and ONNX's runtimes, and the Pythons that have those. Included by tests.mk.

# PEER_PYTHON=python uses a Python that has PyTorch already.
PEER_PYTHON ?= $(BUILD)/venv-peers/bin/python
PEERS := $(BUILD)/trainer $(if $(filter $(BUILD)/%,$(PEER_PYTHON)),$(BUILD)/venv-peers/ready)

# PyPI's PyTorch brings gigabytes of CUDA. The quick part needs few packages, and takes them from conda-forge, with a
# PyTorch for the CPU alone, wherever there is micromamba.
ifneq ($(and $(MICROMAMBA),$(filter file,$(origin PEER_PYTHON))),)
QUICK_PYTHON := $(BUILD)/conda-peers/bin/python
QUICK_PEERS := $(BUILD)/trainer $(BUILD)/conda-peers/ready
else
QUICK_PYTHON := $(PEER_PYTHON)
QUICK_PEERS := $(PEERS)
endif
QUICK_TESTS := $(patsubst %,tests/peers/test_%.py,attention export layers outputs recurrent updates)

.PHONY: test-peers test-peers-quick

$(BUILD)/conda-peers/ready: scripts/requirements-peers-conda.txt
	@echo "Installing the conda packages in $< into $(@D)"
	@rm -rf $(@D)
	@$(CONDA_CREATE) $(abspath $(@D)) --file $<
	@touch $@

test-peers: $(PEERS)
	TRAINER=$(abspath $<) $(PEER_PYTHON) -m pytest -q tests/peers

test-peers-quick: $(QUICK_PEERS)
	$(PASSIVE) TRAINER=$(abspath $<) $(QUICK_PYTHON) -m pytest -q -p no:cacheprovider -m 'not release' $(QUICK_TESTS)
