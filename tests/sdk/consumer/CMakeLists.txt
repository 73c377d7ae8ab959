# A project of its own, which builds the C++ examples against an installed Tilery.
cmake_minimum_required(VERSION 3.25)
project(TileryConsumer LANGUAGES CXX)

find_package(Tilery 0.1 REQUIRED)

enable_testing()
add_subdirectory(../../../examples/cpp examples)
