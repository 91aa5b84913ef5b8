# The CUDA plug-in, built when nvcc 12 or later, cuBLAS and cuDNN 9 are found. Included by the Makefile.
#
# NVCC=PATH picks a toolkit and NVCC= builds without one. CUDA_ARCHS lists the GPUs to compile for.
# The libraries are looked for in CUDNN_HOME, the toolkit, the active conda environment, the pip wheels of
# python3, and the system, in that order.

NVCC ?= $(firstword $(shell command -v nvcc) \
    $(wildcard $(addsuffix /bin/nvcc,$(CUDA_HOME) $(CONDA_PREFIX) /usr/local/cuda)))
CUDA_SYSTEM_ROOTS := /usr/local /usr
CUDA_SOURCES := $(wildcard kernels/cuda/*.c)
CUDA_KERNEL_SOURCES := $(wildcard kernels/cuda/*.cu)

ifneq ($(NVCC),)
CUDA_ROOT := $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)
CUDA_MAJOR := $(shell $(NVCC) --version 2>/dev/null | sed -n 's/.*release \([0-9]*\)\..*/\1/p')
CUDA_IS_RECENT := $(shell test '$(CUDA_MAJOR)' -ge 12 2>/dev/null && echo yes)
endif

ifdef CUDA_IS_RECENT
WHEELS = $(wildcard $(addsuffix /nvidia/*,$(shell python3 -c 'import sys; print(*sys.path)' 2>/dev/null)))
# conda keeps all but cuDNN under targets/MACHINE.
find_under = $(firstword $(wildcard $(foreach root,$(1),$(addprefix $(root)/,$(2)) $(addprefix $(root)/targets/*/,$(2)))))
find_cuda = $(or $(call find_under,$(CUDNN_HOME) $(CUDA_ROOT) $(CONDA_PREFIX),$(1)),\
    $(call find_under,$(WHEELS) $(CUDA_SYSTEM_ROOTS),$(1)))
# Wheels hold only versioned names, so libraries are linked by those.
find_library = $(call find_cuda,lib64/$(1) lib/$(1) lib/*-linux-gnu/$(1))
# The header beside library $(2) comes first, because wheels for CUDA 12 and 13 can share an environment.
find_header = $(or $(wildcard $(abspath $(addsuffix ../include/$(1),$(dir $(filter %/$(2),$(CUDA_LIBRARIES)))))),\
    $(call find_cuda,include/$(1) include/*-linux-gnu/$(1)))
CUDA_LIBRARY_NAMES := $(patsubst %,lib%.so.$(CUDA_MAJOR),cudart cublas cublasLt) libcudnn.so.9
CUDA_HEADER_NAMES := cuda_runtime_api.h cublas_v2.h cublasLt.h cudnn.h
CUDA_LIBRARIES := $(foreach name,$(CUDA_LIBRARY_NAMES),$(call find_library,$(name)))
CUDA_HEADERS := $(foreach i,1 2 3 4,$(call find_header,$(word $(i),$(CUDA_HEADER_NAMES)),$(word $(i),$(CUDA_LIBRARY_NAMES))))
CUDNN_LIBRARY := $(filter %/libcudnn.so.9,$(CUDA_LIBRARIES))
CUDA_MISSING := $(filter-out $(notdir $(CUDA_LIBRARIES) $(CUDA_HEADERS)),$(CUDA_LIBRARY_NAMES) $(CUDA_HEADER_NAMES))
HAVE_CUDA := $(if $(CUDA_MISSING),,yes)
endif

ifdef HAVE_CUDA
# Code for sm_60 also runs on 61, and that for sm_80 on 86 and 89. CUDA 13 starts at 75.
# The first is kept as PTX too, which the driver compiles for any other.
CUDA_ARCHS ?= $(filter $(subst sm_,,$(shell $(NVCC) --list-gpu-code)),60 70 75 80 90 100 120)
CUDA_ARCHS := $(CUDA_ARCHS)
CUDA_INCLUDES := $(addprefix -isystem ,$(filter-out /usr/include/,$(sort $(dir $(CUDA_HEADERS)))))
CUDA_CXX_WARNINGS := -Wall,-Wextra,-Wshadow,-Wno-missing-field-initializers$(if $(WERROR),$(comma)-Werror)
NVCC_FLAGS := -std=c++17 -O3 -I. -I$(BUILD) $(CUDA_INCLUDES) $(if $(WERROR),-Werror all-warnings) \
    -Xptxas --warn-on-spills,--warn-on-local-memory-usage \
    -Xcompiler -fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,$(CUDA_CXX_WARNINGS) \
    $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    -gencode arch=compute_$(firstword $(CUDA_ARCHS)),code=compute_$(firstword $(CUDA_ARCHS))
ifeq ($(CUDA_MAJOR),12)
NVCC_FLAGS += -Wno-deprecated-gpu-targets
else
# The kernels shrink to a sixth. Some drivers that serve CUDA 12 could not unpack them.
NVCC_FLAGS += --compress-mode=size
endif
CUDA_OBJECTS := $(call objects,$(CUDA_SOURCES))

include kernels/cuda/frontend.mk

all: $(BUILD)/trainer-cuda.so

$(CUDA_OBJECTS): COMPILE += -fPIC -fvisibility=hidden $(CUDA_INCLUDES)

# These round to bytes, which must be the CPU's.
$(patsubst %,$(BUILD)/objects/kernels/cuda/%.cu.o,crop image_edit): private NVCC_FLAGS += --fmad=false

$(BUILD)/cuda-flags: always
	@echo '$(NVCC) $(NVCC_FLAGS)' | $(UPDATE)

$(BUILD)/objects/%.cu.o: %.cu $(BUILD)/cuda-flags | $(REGISTRIES) packages-build
	@echo "nvcc $<"
	@mkdir -p $(@D)
	@$(NVCC) $(NVCC_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/trainer-cuda.so: $(CUDA_OBJECTS) $(CUDA_KERNEL_SOURCES:%=$(BUILD)/objects/%.o)
	@echo "link $@"
	@$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-z,defs $^ $(CUDA_LIBRARIES) $(FRONTEND_LINK) -ldl -lm -o $@ \
	    $(addprefix -Wl$(comma)-rpath$(comma),$(sort $(dir $(CUDA_LIBRARIES))))
else ifneq ($(NVCC),)
.PHONY: cuda-advice
all: cuda-advice

# cuDNN 9.11 dropped the GPUs before compute capability 7.5, which are the reason to stay with CUDA 12.
CUDNN_WHEEL = $(if $(filter 12,$(CUDA_MAJOR)),'nvidia-cudnn-cu12<9.11',nvidia-cudnn-cu$(CUDA_MAJOR))
conda_packages = -c conda-forge cuda-version=$(1) cuda-nvcc-impl libcublas-dev cudnn=$(if $(filter 12,$(1)),9.10,9)

# After the program, so that the advice is not lost among the compiler's lines.
cuda-advice: | $(BUILD)/trainer
ifndef CUDA_MAJOR
	@echo "$(NVCC) does not run, or is not nvcc, so there is no GPU support. Give make NVCC=PATH."
else ifndef CUDA_IS_RECENT
	@echo "$(NVCC) is CUDA $(CUDA_MAJOR), but GPU support needs CUDA 12 or 13, so trainer was built without it."
	@echo "Give make NVCC=PATH for a newer toolkit. This installs one beside yours, without root:"
	@echo "    conda create -p ~/cuda12 $(call conda_packages,12)"
	@echo "    make NVCC=~/cuda12/bin/nvcc"
else
	@echo "$(NVCC) is CUDA $(CUDA_MAJOR), but trainer was built without GPU support, for lack of"
	@echo "    $(CUDA_MISSING)"
	@echo "Run one of these and then make again, or give make CUDNN_HOME=DIR if they are installed elsewhere:"
ifeq ($(filter libcudart.% cuda_runtime%,$(CUDA_MISSING)),)
	@echo "    python3 -m pip install $(CUDNN_WHEEL)"
endif
	@echo "    conda install $(call conda_packages,$(CUDA_MAJOR))"
endif
endif
