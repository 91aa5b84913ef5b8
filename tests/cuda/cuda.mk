# The CUDA plug-in as the simulator runs it: the same C objects, and the same .cu files built for the host.
# Included by tests/tests.mk.

include tests/cudasim/cudasim.mk

SIMULATED := $(BUILD)/cudasim
SIMULATED_KERNELS := $(CUDA_KERNEL_SOURCES:%=$(SIMULATED)/objects/%.o)
CATCH_MISALIGNMENT := -fsanitize=alignment,bounds -fno-sanitize-recover=all
SIMULATED_FLAGS = $(CUDASIM_CXXFLAGS) -I. -I$(BUILD) $(filter-out %-prototypes,$(WARNINGS)) $(if $(WERROR),-Werror) \
    -O1 -g1 -fvisibility=hidden $(CATCH_MISALIGNMENT) -MMD -MP
SIMULATE = $(CXX) -include $(TOOLKIT_HEADER) $(SIMULATED_FLAGS)
LINK_SIMULATED = $(CC) -shared $(CFLAGS) $(CATCH_MISALIGNMENT) $(filter %.o,$^) $(SIMULATED)/libcudasim.so $(FRONTEND_LINK) -ldl -lm -o $@

# Every kernel includes these, and they take longer to parse than most kernels take to compile.
TOOLKIT_HEADER := $(SIMULATED)/objects/toolkit.h

$(TOOLKIT_HEADER).gch: tests/cuda/cuda.mk $(BUILD)/cuda-flags | packages-test
	@mkdir -p $(@D)
	@printf '#include <%s>\n' cuda_runtime.h cuda_bf16.h cuda_fp16.h type_traits >$(TOOLKIT_HEADER)
	@$(CXX) $(SIMULATED_FLAGS) -x c++-header -c $(TOOLKIT_HEADER) -o $@

$(SIMULATED)/objects/kernels/%.cu.o: kernels/%.cu $(TOOLKIT_HEADER).gch | $(REGISTRIES)
	@echo "c++ $< (simulated)"
	@mkdir -p $(@D)
	@$(SIMULATE) -c $< -o $@

$(SIMULATED)/trainer-cuda.so: $(CUDA_OBJECTS) $(SIMULATED_KERNELS) $(CUDASIM_LIBRARIES)
	@echo "link $@"
	@$(LINK_SIMULATED)

# A mutant is the plug-in with one deliberate fault, which a test must notice. Its sed script names, in its
# first line, the source that it edits.
define MUTANT_RULES
$(SIMULATED)/mutants/$(1)/$(notdir $(2)): $(2) tests/cuda/mutants/$(1).sed
	@mkdir -p $$(@D)
	@sed -z -f tests/cuda/mutants/$(1).sed $(2) >$$@
	@! cmp -s $(2) $$@ || { echo "tests/cuda/mutants/$(1).sed no longer changes $(2)"; exit 1; }

$(SIMULATED)/mutants/$(1)/mutant.o: $(SIMULATED)/mutants/$(1)/$(notdir $(2)) $(CUDA_OBJECTS) $(SIMULATED_KERNELS)
	@echo "mutant $(1)"
	@$(if $(filter %.cu,$(2)),$$(SIMULATE),$$(COMPILE) -fPIC $(CUDA_INCLUDES)) -w -c $$< -o $$@

$(SIMULATED)/mutants/$(1).so: $(SIMULATED)/mutants/$(1)/mutant.o $(CUDASIM_LIBRARIES) \
    $(filter-out $(call objects,$(2)) $(SIMULATED)/objects/$(2).o,$(CUDA_OBJECTS) $(SIMULATED_KERNELS))
	@$$(LINK_SIMULATED)
endef
MUTANTS := $(basename $(notdir $(wildcard tests/cuda/mutants/*.sed)))
$(foreach name,$(MUTANTS),$(eval $(call MUTANT_RULES,$(name),$(word 2,$(file <tests/cuda/mutants/$(name).sed)))))

.PHONY: simulated test-cuda test-nvcc test-dist
simulated: $(BUILD)/trainer $(SIMULATED)/trainer-cuda.so

test-cuda test-dist: simulated $(BUILD)/trainer-mpi.so $(MUTANTS:%=$(SIMULATED)/mutants/%.so) | packages-test

test-cuda: $(SIMULATED)/self-test
	$(SIMULATED)/self-test
	TRAINER=$(abspath $(BUILD))/trainer $(PYTEST) tests/cuda --ignore tests/cuda/test_dist.py --ignore tests/cuda/test_nvcc.py

# Apart from test-cuda, because nvcc takes minutes, and the simulator runs nothing that it makes.
test-nvcc: all simulated | packages-test
	TRAINER=$(abspath $(BUILD))/trainer $(PYTEST) -n 0 tests/cuda/test_nvcc.py

test-dist: MARKS =
test-dist: all dist
	TRAINER=$(abspath $(BUILD))/trainer TRAINER_DIST=$(abspath $(DIST)) $(PYTEST) tests/cuda/test_dist.py

-include $(SIMULATED_KERNELS:.o=.d) $(TOOLKIT_HEADER).d
