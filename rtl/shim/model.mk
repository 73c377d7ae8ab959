# Compiles what Verilator wrote, and the shim, into model.so. Every path is relative and no flag
# depends on the chip, so that ccache can share objects between builds.

model.so:

include Vtilery_core.mk

# GCC 12.2 miscompiles some comparisons of two bits of one word, unless told to avoid bit tests.
NO_BIT_TESTS := $(shell $(CXX) -mtune-ctrl=^use_bt -E -x c++ /dev/null >/dev/null 2>&1 \
                        && echo -mtune-ctrl=^use_bt)

COMPILE = $(OBJCACHE) $(CXX) $(CPPFLAGS) -Isystemc -std=gnu++17 -DSC_CPLUSPLUS=$(SC_CPLUSPLUS) \
          -DVL_USER_FINISH -DVL_USER_STOP -DVL_USER_FATAL -fPIC -fvisibility=hidden -pipe -w \
          $(NO_BIT_TESTS) -c -o $@

FAST := $(addsuffix .part.o,$(VM_CLASSES_FAST) $(VM_SUPPORT_FAST))
RUNTIME := $(addsuffix .cpp,$(VM_GLOBAL_FAST) $(VM_GLOBAL_SLOW))
SLOW := $(addsuffix .cpp,$(VM_CLASSES_SLOW) $(VM_SUPPORT_SLOW))
OBJECTS := $(FAST) slow.part.o runtime.part.o shim.part.o

model.so: $(OBJECTS)
	$(CXX) -shared -s -o $@ $^ libsystemc.so $(LDLIBS)

$(FAST) shim.part.o: %.part.o: %.cpp
	$(COMPILE) -O1 $<

# Reading SystemC's headers costs more than compiling most of these files, so they are joined.
slow.part.o:
	printf '#include "%s"\n' $(SLOW) > slow.cpp
	$(COMPILE) -O0 slow.cpp

runtime.part.o:
	printf '#include "%s"\n' $(RUNTIME) > runtime.cpp
	$(COMPILE) -O1 runtime.cpp

.PHONY: count
count:
	@echo $(words $(OBJECTS))
