# The MPI plug-in, built when there is an MPI compiler. Included by the Makefile.
#
# MPICC=PATH picks an MPI, which must be the launcher's, and MPICC= builds without one.

MPICC ?= mpicc

.PHONY: mpi
ifneq ($(MPICC),)
all: $(if $(shell command -v $(MPICC)),$(BUILD)/trainer-mpi.so)
endif

mpi: $(BUILD)/trainer $(BUILD)/trainer-mpi.so

$(BUILD)/mpi-flags: always | packages-mpi
	@$(MPICC) -show | $(UPDATE)

$(BUILD)/trainer-mpi.so: kernels/mpi/plugin.c $(PLUGIN_HEADERS) $(BUILD)/flags $(BUILD)/mpi-flags $(BUILD)/generated/interface.h
	@echo "mpicc $@"
	@$(MPICC) $(LANGUAGE) $(WARNINGS) $(if $(WERROR),-Werror) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden \
	    -shared $(LDFLAGS) $< -o $@
