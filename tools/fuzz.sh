#!/bin/sh
# Fuzzes the file readers under AddressSanitizer and UBSan: tools/fuzz.sh [SECONDS]. Only the readers are compiled
# again; the rest comes from build/. New inputs and crashes go to build/fuzz. Add a crash to tests/fuzz/corpus once it
# is fixed, and the tests will replay it.
set -eu
cd "$(dirname "$0")/.."
mkdir -p build/fuzz/corpus
# Clang and g++ spell some of the names in libfmt differently, so its header alone is used.
clang++-19 -std=c++20 -O1 -g1 -w -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -DLISSE_INTERNAL \
  -DFMT_HEADER_ONLY -Iinclude -Isrc tests/fuzz/readers.cpp \
  src/io/descriptor.cpp src/io/formats.cpp src/io/idx.cpp src/io/input_file.cpp src/io/npy.cpp src/io/safetensors.cpp \
  src/io/tensor_file.cpp src/io/zip.cpp \
  -Lbuild/src -Wl,-rpath,"$PWD/build/src" -llisse -lz -o build/fuzz/readers
build/fuzz/readers -max_total_time="${1:-60}" -max_len=4096 -timeout=5 -artifact_prefix=build/fuzz/ \
  build/fuzz/corpus tests/fuzz/corpus
