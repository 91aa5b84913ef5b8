# A cross build for 64-bit ARM, and its tests under qemu. Included by tests.mk.

ARM := $(BUILD)/arm
ARM_ROOT := $(abspath $(ARM))/sysroot
ARM_LIBRARIES := $(ARM_ROOT)/usr/lib/aarch64-linux-gnu
ARM_CC ?= aarch64-linux-gnu-gcc
AS_ARM = BUILD=$(ARM) CC='$(ARM_CC)' LD=aarch64-linux-gnu-ld OBJCOPY=aarch64-linux-gnu-objcopy WERROR=1 NVCC= MPICC= ONEDNN= \
    CPPFLAGS='--sysroot=$(ARM_ROOT)' LDFLAGS='--sysroot=$(ARM_ROOT) -L$(ARM_LIBRARIES) -Wl,-rpath-link,$(ARM_LIBRARIES)'

# A plain ARMv8.0 core, so that a later instruction cannot slip in.
QEMU = qemu-aarch64 -cpu cortex-a72 -L $(ARM_ROOT)

.PHONY: arm-programs test-arm

$(ARM)/sysroot/ready: scripts/arm_sysroot.sh scripts/packages.sh
	@rm -rf $(@D)
	@mkdir -p $(ARM)
	@scripts/arm_sysroot.sh $(@D)
	@touch $@

arm-programs: $(ARM)/sysroot/ready | packages-arm
	@$(MAKE) $(AS_ARM) test-programs

# The end-to-end tests start one file, with an environment of their own.
$(ARM)/emulated: tests/arm/arm.mk
	@mkdir -p $(@D)
	@printf '#!/bin/sh\nexec %s %s "$$@"\n' '$(QEMU)' $(abspath $(ARM))/trainer >$@
	@chmod +x $@

test-arm: arm-programs $(ARM)/emulated $(BUILD)/trainer | packages-test
	$(ARM)/emulated devices --check device=cpu threads=1
	$(QEMU) $(ARM)/unit-tests --quick
	TRAINER=$(abspath $(ARM))/emulated NATIVE_TRAINER=$(abspath $(BUILD))/trainer $(PYTEST) tests/arm
	TRAINER=$(abspath $(ARM))/emulated $(PYTEST) tests/e2e/test_released*.py
