# The build under ASan and UBSan, and its tests. Included by tests.mk.

SANITIZED := $(BUILD)/sanitized
SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# The sets share their sources, and the portable one hides no access in an intrinsic. test-release builds them all.
SANITIZED_ISAS = portable
# Half of the unit tests' time would go to the reference kernels and their harness, so there they are the plain
# build's. The program, and test-release's unit tests, have them sanitized.
UNSANITIZED = $(wildcard core/ops/*.c) core/graph/op_case.c core/graph/op_check.c

# The tests start the program thousands of times, mostly for less work than starting is. So it has a fixed address,
# which saves relocating the sanitizers' tables, and one copy of their runtime, as clang gives it unasked.
SANITIZED_LINK = -no-pie $(if $(findstring clang,$(CC)),,-static-libasan -static-libubsan)
AS_SANITIZED = BUILD=$(SANITIZED) PLAIN_BUILD=$(BUILD) CFLAGS='$(SANITIZE) -fno-pie' ISAS='$(SANITIZED_ISAS)' \
    LDFLAGS='$(LDFLAGS) $(SANITIZED_LINK) $(call stand_in,$(SANITIZED_ISAS))'

ifdef PLAIN_BUILD
UNIT_OBJECTS := $(filter-out $(call objects,$(UNSANITIZED)),$(UNIT_OBJECTS)) $(UNSANITIZED:%.c=$(PLAIN_BUILD)/objects/%.o)

# These have no long loops, and take a third less time to compile this way.
$(call objects,$(COMMAND_SOURCES) $(filter-out core/base/% core/ops/% core/loader/%,$(wildcard core/*/*.c))): private COMPILE += -Og

$(BUILD)/trainer: $(call objects,tests/sanitized/late_curl.c)
$(BUILD)/trainer: private LIBRARIES := $(filter-out -lcurl,$(LIBRARIES))
endif

.PHONY: test-sanitized

test-sanitized: MARKS = (both_builds or not many_runs) and not release
test-sanitized: $(call objects,$(UNSANITIZED)) | packages-build packages-test
	@$(MAKE) $(AS_SANITIZED) test-programs
	$(PASSIVE) TRAINER_SANITIZED=1 $(SANITIZED)/unit-tests
	TRAINER=$(abspath $(SANITIZED))/trainer TRAINER_SANITIZED=1 $(PYTEST) tests/e2e
