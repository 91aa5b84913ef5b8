# cuDNN's attention, built when the headers of NVIDIA's cudnn-frontend are found. Included by cuda.mk.
#
# CUDNN_FRONTEND=DIR names the folder that holds cudnn_frontend.h, and CUDNN_FRONTEND= builds without it.
# Otherwise it is looked for wherever cuDNN is, and only one release is taken, because another may not build:
# 1.35 wants NVRTC linked in.

FRONTEND_RELEASE := 1.18

ifeq ($(origin CUDNN_FRONTEND),undefined)
frontend_release = $(shell sed -n 's/^.define CUDNN_FRONTEND_M[AJIN]*OR_VERSION //p' $(1)/cudnn_frontend_version.h | paste -sd.)
# The wheel puts its headers at the top of site-packages, two levels above NVIDIA's other wheels.
FRONTEND_ROOTS := $(foreach root,$(CUDNN_HOME) $(CUDA_ROOT),$(root) $(root)/../..) $(CONDA_PREFIX) \
    $(shell python3 -c 'import sys; print(*sys.path)' 2>/dev/null) /usr/local /usr
FRONTEND_FOUND := $(abspath $(dir $(wildcard $(FRONTEND_ROOTS:%=%/include/cudnn_frontend_version.h))))
CUDNN_FRONTEND := $(firstword $(foreach folder,$(FRONTEND_FOUND),\
    $(if $(filter $(FRONTEND_RELEASE),$(call frontend_release,$(folder))),$(folder))))

ifeq ($(CUDNN_FRONTEND),)
.PHONY: frontend-advice
all: frontend-advice
frontend-advice: | $(BUILD)/trainer-cuda.so
	@echo "For attention on tensor cores, run python3 -m pip install nvidia-cudnn-frontend==$(FRONTEND_RELEASE).0 and make again."
endif
endif

ifneq ($(CUDNN_FRONTEND),)
FRONTEND_OBJECT := $(BUILD)/objects/kernels/cuda/attention_plan.o
# The code only describes graphs, so optimising it would buy nothing for the time that it takes.
FRONTEND_COMPILE := $(CXX) -std=c++17 -O0 -I. $(CUDA_INCLUDES) \
    $(addprefix -isystem ,$(filter-out /usr/include,$(CUDNN_FRONTEND))) \
    $(filter-out %-prototypes,$(WARNINGS)) $(if $(WERROR),-Werror) \
    -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -ffunction-sections
# The headers define functions that nothing calls, and whose own needs the libraries may not meet.
FRONTEND_LINK := -Wl,--gc-sections -lstdc++

$(FRONTEND_OBJECT): kernels/cuda/attention_plan.cpp $(BUILD)/frontend-flags $(CUDNN_FRONTEND)/cudnn_frontend_version.h
	@echo "c++ $<"
	@mkdir -p $(@D)
	@$(FRONTEND_COMPILE) -MMD -MP -c $< -o $@
endif

# This also links the plug-in again when the frontend comes or goes.
$(call objects,kernels/cuda/cudnn_attention.c): $(BUILD)/frontend-flags
$(BUILD)/frontend-flags: always
	@echo '$(FRONTEND_COMPILE)' | $(UPDATE)

CUDA_OBJECTS += $(FRONTEND_OBJECT)
