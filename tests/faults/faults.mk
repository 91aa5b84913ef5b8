# The program's own objects, linked with a shim that makes calls fail. Included by tests/tests.mk.
#
# make test-faults            every fault of a few small jobs, kills, bad servers and bad archives
# make test-faults-sanitized  the same under ASan and UBSan
# FAULTS=all adds the other data types and commands.

SHIM_SOURCES := $(wildcard tests/faults/*.c)
WRAPPED = $(shell sed -n 's/^WRAP.[^,]*, \([a-z_]*\),.*/\1/p' $(SHIM_SOURCES))

# The shim's malloc runs before a sanitizer is ready.
$(call objects,$(SHIM_SOURCES)): private COMPILE += -fno-sanitize=all

$(BUILD)/trainer-faults: $(LIBRARY_OBJECTS) $(call objects,$(COMMAND_SOURCES) $(SHIM_SOURCES))
	@echo "link $@"
	@$(LINK) $^ $(WRAPPED:%=-Wl,--wrap=%) $(LIBRARIES) -o $@

.PHONY: test-faults test-faults-sanitized

test-faults: $(BUILD)/trainer-faults | packages-test
	TRAINER=$(abspath $<) FAULTS=$(FAULTS) $(PYTEST) tests/faults

test-faults-sanitized: | packages-build packages-test
	@$(MAKE) $(AS_SANITIZED) test-faults
