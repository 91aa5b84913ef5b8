# Installing and packing; see docs/install.md. Included by the Makefile, after the plug-ins' rules and before the tests'.

PREFIX ?= /usr/local
DIST := $(BUILD)/trainer-$(VERSION)-linux-$(shell uname -m).tar.gz
DEB := $(BUILD)/trainer_$(VERSION)_$(shell dpkg --print-architecture 2>/dev/null).deb
PROGRAMS := $(BUILD)/trainer $(if $(HAVE_CUDA),$(BUILD)/trainer-cuda.so)
PACKED := $(PROGRAMS) $(if $(HAVE_MPI),$(BUILD)/trainer-mpi.so)
PACKED_BESIDE := LICENSE $(wildcard *.md docs/*.* docs/*/* configs/* configs/*/* scripts/*.*)

.PHONY: install uninstall dist deb gpu-report

# Every plug-in that was built, because sudo's PATH may hide the compilers that tell which to expect.
install: all
	@scripts/install.sh add "$(DESTDIR)$(PREFIX)" $(BUILD)/trainer $(BUILD)/trainer-*.so
	@echo "installed $(DESTDIR)$(PREFIX)/bin/trainer"

uninstall:
	@scripts/install.sh remove "$(DESTDIR)$(PREFIX)"

dist: $(DIST)

deb: $(DEB)

$(DIST): $(PACKED) $(PACKED_BESIDE) | packages-dist
	@scripts/dist.sh $@ $(PACKED)

$(DEB): $(PACKED) $(PACKED_BESIDE) | packages-deb
	@scripts/deb.sh $@ $(PACKED)

# The python3 of the PATH, because that is the one with PyTorch and NVIDIA's wheels; or PEER_PYTHON=python.
gpu-report: $(PROGRAMS)
	@PYTHON=$(if $(filter file undefined,$(origin PEER_PYTHON)),python3,$(PEER_PYTHON)) \
	    scripts/gpu-report.sh --trainer $(BUILD)/trainer --out $(BUILD)/gpu-report.md $(PARTS)
