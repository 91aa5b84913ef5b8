# The relocatable tarball and the GPU report; see docs/gpu-report.md. Included by the Makefile, after the
# plug-in's rules and before the tests'.

DIST := $(BUILD)/trainer-$(VERSION)-linux-$(shell uname -m).tar.gz
DIST_PROGRAMS := $(BUILD)/trainer $(if $(HAVE_CUDA),$(BUILD)/trainer-cuda.so)
DIST_MPI := $(if $(MPICC),$(if $(shell command -v $(MPICC)),$(BUILD)/trainer-mpi.so))

.PHONY: dist gpu-report

dist: $(DIST)

$(DIST): $(DIST_PROGRAMS) $(DIST_MPI) LICENSE $(wildcard README.md docs/gpu-report.md configs/* configs/*/* scripts/*.*) | packages-dist
	@scripts/dist.sh $@ $(DIST_PROGRAMS) $(DIST_MPI)

# The python3 of the PATH, because that is the one with PyTorch and NVIDIA's wheels; or PEER_PYTHON=python.
gpu-report: $(DIST_PROGRAMS)
	@PYTHON=$(if $(filter file undefined,$(origin PEER_PYTHON)),python3,$(PEER_PYTHON)) \
	    scripts/gpu-report.sh --trainer $(BUILD)/trainer --out $(BUILD)/gpu-report.md $(PARTS)
