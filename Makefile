# make            build/trainer, and its CUDA plug-in where there is a toolkit
# make mpi        the MPI plug-in too, which a plain make builds only where there is an MPI
# make demo       train and score a small network on Fashion-MNIST
# make test       unit and end-to-end tests, also under ASan and UBSan; make test-release adds the slow ones
# make lint       clang-format, clang-tidy, shellcheck, ruff and mypy
# make test-arm   a build for 64-bit ARM, tested under qemu
# make test-peers training compared with PyTorch
# make bench      speed and memory beside PyTorch
# make install    under PREFIX (/usr/local) and DESTDIR; make uninstall removes it
# make deb        a Debian package
# make dist       a relocatable tarball
# make gpu-report proof and speed of the CUDA backend on this machine's GPU
#
# Missing Debian or Ubuntu packages are installed on the way; INSTALL_PACKAGES=no only lists them.
# ONEDNN=PREFIX uses a oneDNN that is not the system's.

VERSION := 0.2.0
BUILD ?= build
CFLAGS ?= -O3 -g1
OBJCOPY ?= objcopy
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),--jobs=$(shell nproc))

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-missing-field-initializers
LANGUAGE := -std=c11 -D_GNU_SOURCE -DTRAINER_VERSION='"$(VERSION)"' -I. -I$(BUILD) -fopenmp -fno-math-errno
LIBRARIES := -ldnnl -lyaml -ljansson -lexpat -lcurl -larchive -lmd -lxxhash -lpcre2-8 -lutf8proc -ljpeg -lpng -ltiff -lwebpdemux -lwebp -lz -ldl -lm
MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null || uname -m)
# Data, splits and random draws are the same bits on every machine. ARM's char is unsigned, and clang fuses products there.
ifneq ($(filter aarch64%,$(MACHINE)),)
LANGUAGE += -fsigned-char -ffp-contract=off
endif
ifdef ONEDNN
LANGUAGE += -isystem $(ONEDNN)/include
LIBRARIES := $(ONEDNN)/lib/libdnnl.so -Wl,-rpath,$(ONEDNN)/lib $(filter-out -ldnnl,$(LIBRARIES))
endif
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(if $(WERROR),-Werror) $(CPPFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) -fopenmp $(CFLAGS) $(LDFLAGS)

# kernels/cpu/simd is built once for each instruction set; the backend picks one when it starts.
ISAS := portable $(if $(findstring x86_64,$(MACHINE)),avx2 avx512) $(if $(filter aarch64%,$(MACHINE)),neon)
ISA_FLAGS_avx2 := -mavx2 -mfma
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2) -mavx512f -mavx512dq -mavx512bw -mavx512vl
# GCC's first scheduler moves loads up until a product's sums no longer fit in the registers.
ISA_FLAGS_neon := $(if $(findstring clang,$(CC)),,-fno-schedule-insns)

SIMD_SOURCES := $(wildcard kernels/cpu/simd/*.c)
LIBRARY_SOURCES := $(wildcard core/*/*.c datasets/*/*.c kernels/cpu/*.c kernels/*/host/*.c)
COMMAND_SOURCES := $(wildcard cmd/*.c cmd/*/*.c)
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))
simd_objects = $(SIMD_SOURCES:kernels/cpu/simd/%.c=$(BUILD)/objects/simd-$(1)/%.o)
simd_flags = -ffp-contract=fast -DISA_BUILD_$(1) $(ISA_FLAGS_$(1))
LIBRARY_OBJECTS := $(ISAS:%=$(BUILD)/objects/simd-%.o) $(call objects,$(LIBRARY_SOURCES))
REGISTRIES := $(patsubst %,$(BUILD)/generated/%.h,OpType LayerType LossType DataType CpuKernel CudaKernel Command interface cuda_sources)
REGISTERING = $(sort $(SIMD_SOURCES) $(LIBRARY_SOURCES) $(COMMAND_SOURCES) $(CUDA_SOURCES) $(CUDA_KERNEL_SOURCES))
PLUGIN_HEADERS := $(sort $(wildcard core/ops/*.h)) core/base/error.h core/graph/backend.h \
    core/ranks/ranks.h core/ranks/transport.h kernels/cuda/plugin.h kernels/mpi/plugin.h
comma := ,

.PHONY: all clean always demo
.DELETE_ON_ERROR:
.SECONDARY: $(REGISTRIES)

all: $(BUILD)/trainer

$(BUILD)/trainer: $(LIBRARY_OBJECTS) $(call objects,$(COMMAND_SOURCES))
	@echo "link $@"
	@$(LINK) $^ $(LIBRARIES) -o $@
	@ln -sfnr configs $(@D)/configs

$(BUILD)/objects/%.o: %.c $(BUILD)/flags | $(REGISTRIES)
	@echo "cc $<"
	@mkdir -p $(@D)
	@$(COMPILE) -c $< -o $@

# stb lets signed numbers wrap: in its JPEG writer, and in the pixel values of a damaged JPEG.
$(call objects,datasets/photos/stb.c tests/unit/test_decode.c): private COMPILE += -fwrapv

# Each instruction set becomes one object that shows only its table, so the sources need no name mangling.
define ISA_RULES
$(BUILD)/objects/simd-$(1)/%.o: kernels/cpu/simd/%.c $(BUILD)/flags | $(REGISTRIES)
	@echo "cc $$< ($(1))"
	@mkdir -p $$(@D)
	@$$(COMPILE) $(call simd_flags,$(1)) -c $$< -o $$@

$(BUILD)/objects/simd-$(1).o: $(call simd_objects,$(1))
	@$(LD) -r --force-group-allocation $$^ -o $$@
	@$(OBJCOPY) --redefine-sym cpu_kernels=cpu_kernels_$(1) --keep-global-symbol cpu_kernels_$(1) $$@
endef
$(foreach isa,$(ISAS),$(eval $(call ISA_RULES,$(isa))))

# immintrin.h takes longer to parse than most kernels take to compile, so it is parsed once for each set.
define INTRINSICS_RULES
$(BUILD)/objects/simd-$(1)/intrinsics.h.gch: $(BUILD)/flags
	@mkdir -p $$(@D)
	@echo '#include <immintrin.h>' >$$(basename $$@)
	@$$(COMPILE) $(call simd_flags,$(1)) -x c-header $$(basename $$@) -o $$@

$(call simd_objects,$(1)): $(BUILD)/objects/simd-$(1)/intrinsics.h.gch
$(call simd_objects,$(1)): private COMPILE += -include $(BUILD)/objects/simd-$(1)/intrinsics.h
endef
$(foreach isa,$(filter avx%,$(ISAS)),$(eval $(call INTRINSICS_RULES,$(isa))))

# Writes standard input to the target, leaving its time alone when nothing changed.
UPDATE = { mkdir -p $(@D); cat >$@.new; if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi; }

# A registry lists each `const TYPE name = ...` in the sources, so adding one takes no other edit.
$(BUILD)/generated/%.h: always
	@sed -n 's/^const $* \([a-z0-9_]*\) =.*/REGISTER(\1)/p' $(REGISTERING) | $(UPDATE)

# The program and a plug-in must agree on every struct that passes between them.
$(BUILD)/generated/interface.h: always
	@echo "#define PLUGIN_INTERFACE \"$$(cat $(PLUGIN_HEADERS) | cksum)\"" | $(UPDATE)

# What tuning found for one version of the kernels says nothing of another.
$(BUILD)/generated/cuda_sources.h: always
	@echo "#define CUDA_SOURCES_CHECKSUM \"$$(cat $(sort $(wildcard kernels/cuda/*.[ch]*)) | cksum)\"" | $(UPDATE)

$(BUILD)/flags: always | packages-build
	@echo '$(subst ',,$(COMPILE) $(LDFLAGS) $(LIBRARIES))' | $(UPDATE)

demo: $(BUILD)/trainer packages-demo
	@rm -rf $(BUILD)/demo
	$(BUILD)/trainer run quickstart --out $(BUILD)/demo
	$(BUILD)/trainer eval $(BUILD)/demo

include kernels/cuda/cuda.mk
include kernels/mpi/mpi.mk
include scripts/install.mk
include tests/tests.mk

packages-%: always
	@scripts/packages.sh $*

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
