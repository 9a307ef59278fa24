# Finds the system libraries, and names the package to install when one is missing.

function(lisse_require found what package)
  if(NOT ${found})
    message(FATAL_ERROR "Lisse needs ${what}. On Debian or Ubuntu: sudo apt-get install ${package}")
  endif()
endfunction()

if(CMAKE_CXX_BYTE_ORDER STREQUAL "BIG_ENDIAN")
  message(FATAL_ERROR "Lisse needs a little-endian processor.")
endif()

find_package(Threads REQUIRED)

find_package(fmt 8 QUIET)
lisse_require(fmt_FOUND "the fmt library" libfmt-dev)

find_path(LISSE_XXHASH_INCLUDE xxhash.h)
find_library(LISSE_XXHASH_LIBRARY xxhash)
lisse_require(LISSE_XXHASH_INCLUDE "xxHash" libxxhash-dev)
lisse_require(LISSE_XXHASH_LIBRARY "xxHash" libxxhash-dev)

find_package(ZLIB QUIET)
lisse_require(ZLIB_FOUND "zlib" zlib1g-dev)

find_path(LISSE_JSON_INCLUDE nlohmann/json.hpp)
lisse_require(LISSE_JSON_INCLUDE "nlohmann-json" nlohmann-json3-dev)

find_path(LISSE_PROTOBUF_INCLUDE google/protobuf/io/coded_stream.h)
find_library(LISSE_PROTOBUF_LIBRARY protobuf-lite)
lisse_require(LISSE_PROTOBUF_INCLUDE "protobuf" libprotobuf-dev)
lisse_require(LISSE_PROTOBUF_LIBRARY "protobuf" libprotobuf-dev)

find_path(LISSE_KISSFFT_INCLUDE kissfft/kissfft.hh)
lisse_require(LISSE_KISSFFT_INCLUDE "KissFFT" libkissfft-dev)

# It is loaded by the first factorisation, so all else builds and runs without it.
find_library(LISSE_OPENBLAS_LIBRARY libopenblas64.so.0)
if(NOT LISSE_OPENBLAS_LIBRARY)
  message(WARNING "Linear algebra needs OpenBLAS. On Debian or Ubuntu: sudo apt-get install libopenblas64-0-pthread")
endif()

# Only the C API is used, so a header folder and the shared library are all that is needed.
find_path(LISSE_LLVM_INCLUDE llvm-c/LLJIT.h HINTS /usr/lib/llvm-19/include /usr/lib64/llvm19/include)
find_library(LISSE_LLVM_LIBRARY LLVM-19 HINTS /usr/lib/llvm-19/lib /usr/lib64/llvm19/lib64)
lisse_require(LISSE_LLVM_INCLUDE "LLVM 19" llvm-19-dev)
lisse_require(LISSE_LLVM_LIBRARY "LLVM 19" llvm-19-dev)
