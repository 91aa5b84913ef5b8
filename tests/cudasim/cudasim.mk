# The CUDA simulator; see README.md beside this file. Included by a Makefile at the project's root that sets
# BUILD, CC, CXX, CFLAGS, WARNINGS, WERROR, CUDA_INCLUDES and CUDNN_LIBRARY.

CUDASIM_SOURCE := tests/cudasim
CUDASIM_BUILD := $(BUILD)/cudasim
CUDASIM_LIBRARIES := $(addprefix $(CUDASIM_BUILD)/,libcudasim.so libcuda.so.1 libnvidia-ml.so.1 libnccl.so.2)

# Like nvcc, these include cuda_runtime.h unasked. The objects need no C++ library.
CUDASIM_CXXFLAGS = -std=c++17 -x c++ -fPIC -I$(CUDASIM_SOURCE)/include $(CUDA_INCLUDES) -include cuda_runtime.h \
	-fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-strict-aliasing -Wno-unknown-pragmas

# The simulator is there to be fast and to provoke faults, so the program's sanitizers are kept out of it.
CUDASIM_CFLAGS = $(filter-out -fsanitize% -fno-sanitize%,$(CFLAGS)) -O3
CUDASIM_COMPILE = -I. $(if $(WERROR),-Werror) $(CUDASIM_CFLAGS) -MMD -MP -c $< -o $@

cudasim_objects = $(patsubst $(CUDASIM_SOURCE)/%,$(CUDASIM_BUILD)/objects/%.o,$(wildcard $(1:%=$(CUDASIM_SOURCE)/%)))

$(CUDASIM_BUILD)/libcudasim.so: $(call cudasim_objects,*.c)
$(CUDASIM_BUILD)/libcuda.so.1: $(call cudasim_objects,fakes/driver*.c base.c)
$(CUDASIM_BUILD)/libnvidia-ml.so.1: $(call cudasim_objects,fakes/nvml.c base.c)
# NCCL's work goes into the simulator's streams, so this one only leads there.
$(CUDASIM_BUILD)/libnccl.so.2: $(CUDASIM_BUILD)/libcudasim.so

# Never unloaded: the fault handler must stay, and leaks are counted at exit.
$(CUDASIM_LIBRARIES): $(CUDASIM_SOURCE)/exports.map
	@echo "link $@"
	@$(CC) -shared $(CUDASIM_CFLAGS) -Wl,--no-as-needed $(filter %.o %.so,$^) -ldl -lm -o $@ \
		-Wl,-soname,$(@F),-z,nodelete,-z,defs,--version-script=$(CUDASIM_SOURCE)/exports.map

$(CUDASIM_BUILD)/self-test: $(call cudasim_objects,self-test/*.c self-test/*.cu) $(CUDASIM_LIBRARIES)
	@echo "link $@"
	@$(CC) $(CUDASIM_CFLAGS) $^ -Wl,-rpath,'$$ORIGIN' -lcmocka -lm -pthread -o $@

$(CUDASIM_BUILD)/objects/%.c.o: $(CUDASIM_SOURCE)/%.c $(CUDASIM_SOURCE)/cudasim.mk
	@echo "cc $<"
	@mkdir -p $(@D)
	@$(CC) -std=c11 -D_GNU_SOURCE -DCUDNN_LIBRARY='"$(CUDNN_LIBRARY)"' -fPIC -fno-semantic-interposition \
		$(CUDA_INCLUDES) $(WARNINGS) $(CUDASIM_COMPILE)

$(CUDASIM_BUILD)/objects/%.cu.o: $(CUDASIM_SOURCE)/%.cu $(CUDASIM_SOURCE)/cudasim.mk
	@echo "c++ $<"
	@mkdir -p $(@D)
	@$(CXX) $(CUDASIM_CXXFLAGS) $(filter-out %-prototypes,$(WARNINGS)) $(CUDASIM_COMPILE)

-include $(wildcard $(CUDASIM_BUILD)/objects/*.d $(CUDASIM_BUILD)/objects/*/*.d)
