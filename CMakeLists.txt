cmake_minimum_required(VERSION 3.22)
project(lisse VERSION 0.1.0 LANGUAGES C CXX)

option(LISSE_BUILD_TESTS "Build the C++ tests" ${PROJECT_IS_TOP_LEVEL})
option(LISSE_BUILD_EXAMPLES "Build the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(LISSE_BUILD_PYTHON "Build the Python package" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Time is spent in generated code, so -O3 would only slow the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
endif()

include(cmake/dependencies.cmake)
include(cmake/units.cmake)
add_subdirectory(src)
include(cmake/install.cmake)

if(LISSE_BUILD_TESTS)
  enable_testing()
endif()

if(LISSE_BUILD_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()

if(LISSE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(LISSE_BUILD_TESTS)
  add_subdirectory(tests/cpp)
endif()
