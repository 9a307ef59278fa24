#!/bin/sh
# Fuzzes the reader of exported functions under AddressSanitizer and UBSan: tools/fuzz_export.sh [SECONDS]. The reader,
# and the rules that verify a graph, are compiled again; the other objects come from build/. New inputs and crashes go
# to build/fuzz/exported. Add a crash to tests/fuzz/exported once it is fixed, and the tests will replay it.
set -eu
cd "$(dirname "$0")/.."
out=build/fuzz/exported
mkdir -p $out/corpus
checked="export/reader export/file export/vocabulary export/signature export/outline export/exported base/dim
  base/symbolic base/size_text base/axes ir/dim_rule primitives/assemble primitives/conv primitives/dot primitives/reduce
  primitives/sliding primitives/views primitives/windows transforms/attention/attention transforms/control/cond
  transforms/control/loop transforms/control/scan transforms/control/while linalg/matrix_primitive"
objects=$(ninja -C build -t query src/liblisse.so | sed -n 's|^ *\(.*\.o\)$|build/\1|p')
sources=$(for name in $checked; do grep -lF "\"$name.cpp\"" build/src/units/*.cpp || echo "src/$name.cpp"; done | sort -u)
for source in $sources tests/fuzz/exported.cpp; do
  objects="$(echo "$objects" | grep -vF "lisse.dir/${source#*src/}.o")
$out/$(echo "$source" | tr ./ __).o"
  # Clang and g++ spell some of the names in libfmt differently, so its header alone is used.
  $(command -v ccache || true) clang++-19 -std=c++20 -O0 -g1 -w -fPIC -fsanitize=fuzzer-no-link,address,undefined \
    -fno-sanitize=vptr,function -fno-sanitize-recover=all -DLISSE_INTERNAL -DFMT_HEADER_ONLY -Iinclude -Isrc \
    -c "$source" -o "$(echo "$objects" | tail -1)"
done
libraries=$(sed -n '/^build src\/liblisse.so/,/^$/s/^ *LINK_LIBRARIES = //p' build/build.ninja)
# shellcheck disable=SC2086
clang++-19 -fsanitize=fuzzer,address,undefined $objects $libraries -o $out/fuzzer
LISSE_NUM_THREADS=1 LISSE_CACHE_DIR=$out/kernels $out/fuzzer -max_total_time="${1:-60}" -max_len=4096 -timeout=20 -detect_leaks=0 \
  -artifact_prefix=$out/ $out/corpus tests/fuzz/exported
