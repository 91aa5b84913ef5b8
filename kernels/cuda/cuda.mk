# The CUDA plug-in, built when nvcc, cuBLAS and cuDNN 9 are found. Included by the Makefile.
#
# NVCC=PATH picks a toolkit and NVCC= builds without one. CUDA_ARCHS lists the GPUs to compile for.
# The libraries are looked for in the toolkit, among the pip wheels of python3, and in the system.

NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard $(CUDA_HOME)/bin/nvcc /usr/local/cuda/bin/nvcc))
CUDA_SOURCES := $(wildcard kernels/cuda/*.c)
CUDA_KERNEL_SOURCES := $(wildcard kernels/cuda/*.cu)

ifneq ($(NVCC),)
CUDA_ROOT := $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)
CUDA_MAJOR := $(shell $(NVCC) --version | sed -n 's/.*release \([0-9]*\)\..*/\1/p')
WHEELS = $(wildcard $(shell python3 -c 'import sysconfig; print(sysconfig.get_path("purelib"))' 2>/dev/null)/nvidia/*)
find_under = $(firstword $(wildcard $(foreach root,$(1),$(addprefix $(root)/,$(2)))))
find_cuda = $(or $(call find_under,$(CUDNN_HOME) $(CUDA_ROOT),$(1)),$(call find_under,$(WHEELS) /usr/local /usr,$(1)))
find_header = $(call find_cuda,include/$(1) include/*-linux-gnu/$(1))
# Wheels hold only versioned names, so libraries are linked by those.
find_library = $(call find_cuda,lib64/$(1) lib/$(1) lib/*-linux-gnu/$(1))
CUDA_HEADERS := $(foreach header,cuda_runtime_api.h cublas_v2.h cublasLt.h cudnn.h,$(call find_header,$(header)))
CUDNN_LIBRARY := $(call find_library,libcudnn.so.9)
CUDA_LIBRARIES := $(foreach name,cudart cublas cublasLt,$(call find_library,lib$(name).so.$(CUDA_MAJOR))) $(CUDNN_LIBRARY)
HAVE_CUDA := $(filter 8,$(words $(CUDA_HEADERS) $(CUDA_LIBRARIES)))
endif

ifdef HAVE_CUDA
# Code for sm_80 also runs on 86 and 89. The first is kept as PTX too, which the driver compiles for any other.
CUDA_ARCHS ?= $(filter 75 80 90 100 120,$(subst sm_,,$(shell $(NVCC) --list-gpu-code)))
CUDA_ARCHS := $(CUDA_ARCHS)
CUDA_INCLUDES := $(addprefix -isystem ,$(filter-out /usr/include/,$(sort $(dir $(CUDA_HEADERS)))))
CUDA_CXX_WARNINGS := -Wall,-Wextra,-Wshadow,-Wno-missing-field-initializers$(if $(WERROR),$(comma)-Werror)
NVCC_FLAGS := -std=c++17 -O3 -I. -I$(BUILD) $(CUDA_INCLUDES) $(if $(WERROR),-Werror all-warnings) \
    -Xptxas --warn-on-spills,--warn-on-local-memory-usage \
    -Xcompiler -fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,$(CUDA_CXX_WARNINGS) \
    $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    -gencode arch=compute_$(firstword $(CUDA_ARCHS)),code=compute_$(firstword $(CUDA_ARCHS))
CUDA_OBJECTS := $(call objects,$(CUDA_SOURCES))

all: $(BUILD)/trainer-cuda.so

$(CUDA_OBJECTS): COMPILE += -fPIC -fvisibility=hidden $(CUDA_INCLUDES)

$(BUILD)/cuda-flags: always
	@echo '$(NVCC) $(NVCC_FLAGS)' | $(UPDATE)

$(BUILD)/objects/%.cu.o: %.cu $(BUILD)/cuda-flags | $(REGISTRIES) packages-build
	@echo "nvcc $<"
	@mkdir -p $(@D)
	@$(NVCC) $(NVCC_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/trainer-cuda.so: $(CUDA_OBJECTS) $(CUDA_KERNEL_SOURCES:%=$(BUILD)/objects/%.o)
	@echo "link $@"
	@$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-z,defs $^ $(CUDA_LIBRARIES) -ldl -lm -o $@ \
	    $(addprefix -Wl$(comma)-rpath$(comma),$(sort $(dir $(CUDA_LIBRARIES))))
else ifneq ($(NVCC),)
all:
	@echo "$(NVCC) is here, but not both cuBLAS and cuDNN 9 with their headers, so there is no GPU support."
	@echo "pip install nvidia-cudnn-cu$(CUDA_MAJOR) would bring both; or set CUDNN_HOME."
endif
