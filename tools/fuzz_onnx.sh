#!/bin/sh
# Fuzzes the reader of ONNX files under AddressSanitizer and UBSan: tools/fuzz_onnx.sh [SECONDS]. Only the reader is
# compiled again; the rest comes from build/. New inputs and crashes go to build/fuzz/onnx. Add a crash to
# tests/fuzz/onnx_corpus once it is fixed, and the tests will replay it.
set -eu
cd "$(dirname "$0")/.."
out=build/fuzz/onnx
mkdir -p $out/corpus
for name in decode model link functions tensors guarded_attention wanted load ../../tests/fuzz/onnx; do
  # Clang and g++ spell some of the names in libfmt differently, so its header alone is used.
  $(command -v ccache || true) clang++-19 -std=c++20 -O0 -g1 -w -fsanitize=fuzzer-no-link,address,undefined \
    -fno-sanitize=vptr,function -fno-sanitize-recover=all -DLISSE_INTERNAL -DFMT_HEADER_ONLY -Iinclude -Isrc \
    -c "src/onnx/$name.cpp" -o "$out/$(basename $name).o"
done
clang++-19 -fsanitize=fuzzer,address,undefined $out/*.o -Lbuild/src -Wl,-rpath,"$PWD/build/src" -llisse -lprotobuf-lite \
  -o $out/fuzzer
$out/fuzzer -max_total_time="${1:-60}" -max_len=4096 -timeout=5 -artifact_prefix=$out/ $out/corpus tests/fuzz/onnx_corpus
