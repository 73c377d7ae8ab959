# Compiles what Verilator wrote, and the shim, into model.so. Every path is relative and no flag
# depends on the chip, so that ccache can share objects between builds.

model.so:

include Vtilery_core.mk

# GCC 12.2 miscompiles some comparisons of two bits of one word, unless told to avoid bit tests.
NO_BIT_TESTS := $(shell $(CXX) -mtune-ctrl=^use_bt -E -x c++ /dev/null >/dev/null 2>&1 \
                        && echo -mtune-ctrl=^use_bt)

COMPILE = $(OBJCACHE) $(CXX) $(CPPFLAGS) -std=gnu++17 -DSC_CPLUSPLUS=$(SC_CPLUSPLUS) \
          -DVL_USER_FINISH -DVL_USER_STOP -DVL_USER_FATAL -fPIC -fvisibility=hidden -pipe -w \
          -include print.hpp $(NO_BIT_TESTS) -c -o $@

FAST := $(addsuffix .cpp,$(VM_CLASSES_FAST) $(VM_SUPPORT_FAST))
LARGE := $(shell find $(FAST) -size +300k) shim.cpp
small_FILES := $(filter-out $(LARGE),$(FAST))
slow_FILES := $(addsuffix .cpp,$(VM_CLASSES_SLOW) $(VM_SUPPORT_SLOW))
runtime_FILES := $(addsuffix .cpp,$(VM_GLOBAL_FAST) $(VM_GLOBAL_SLOW))
JOINED := slow.part.o small.part.o runtime.part.o
OBJECTS := $(LARGE:.cpp=.part.o) $(JOINED)

OPTIMISE := -O1
slow.part.o: OPTIMISE := -O0

model.so: $(OBJECTS)
	$(CXX) -shared -s -o $@ $^ libsystemc.so $(LDLIBS)

$(LARGE:.cpp=.part.o): %.part.o: %.cpp
	$(COMPILE) $(OPTIMISE) $<

# Reading SystemC's headers costs more than compiling most files, so all but the large are joined.
$(JOINED): %.part.o:
	printf '#include "%s"\n' $($*_FILES) > $*.cpp
	$(COMPILE) $(OPTIMISE) $*.cpp

.PHONY: count
count:
	@echo $(words $(OBJECTS))
