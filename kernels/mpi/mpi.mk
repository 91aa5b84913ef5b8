# The MPI plug-in, built when there is an MPI compiler with its header. Included by the Makefile.
#
# MPICC=PATH picks an MPI, which must be the launcher's, and MPICC= builds without one.

MPICC ?= mpicc

# Debian's openmpi-bin has mpicc, but mpi.h is in libopenmpi-dev.
HAVE_MPI := $(if $(MPICC),$(shell $(MPICC) -E -include mpi.h -x c /dev/null >/dev/null 2>&1 && echo yes))

.PHONY: mpi
all: $(if $(HAVE_MPI),$(BUILD)/trainer-mpi.so)

mpi: $(BUILD)/trainer $(BUILD)/trainer-mpi.so

$(BUILD)/mpi-flags: always | packages-mpi
	@$(MPICC) -show | $(UPDATE)

$(BUILD)/trainer-mpi.so: kernels/mpi/plugin.c $(PLUGIN_HEADERS) $(BUILD)/flags $(BUILD)/mpi-flags $(BUILD)/generated/interface.h
	@echo "mpicc $@"
	@$(MPICC) $(LANGUAGE) $(WARNINGS) $(if $(WERROR),-Werror) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden \
	    -shared $(LDFLAGS) $< -o $@
