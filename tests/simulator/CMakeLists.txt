# conformance/ holds for any target behind the bus. timing/ and model/ are about the simulator.
tilery_test(simulator_tests
  SOURCES rig.cpp conformance/*.cpp timing/*.cpp model/*.cpp
  LIBRARIES Tilery::simulator Tilery::compiler)
