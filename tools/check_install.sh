#!/bin/sh
# Installs Lisse into a temporary folder, with CMake and with pip, and runs a user's program against each copy.
# Run it after `make`.
set -eu
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install build --prefix "$scratch/first" >/dev/null
mv "$scratch/first" "$scratch/moved prefix" # an installed copy must not depend on where it was put
cmake -S tests/package -B "$scratch/consumer" -G Ninja -DCMAKE_PREFIX_PATH="$scratch/moved prefix"
cmake --build "$scratch/consumer"
"$scratch/consumer/consumer"

.venv/bin/python -m venv "$scratch/venv"
# With the same compiler name, relative paths and Python packages as build/ has, ccache supplies every object.
compiler=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' build/CMakeCache.txt)
CXX=$compiler .venv/bin/python -m pip wheel --quiet --no-deps --no-build-isolation --check-build-dependencies \
  --config-settings=build-dir=build-pip --wheel-dir "$scratch/wheel" .
"$scratch/venv/bin/pip" install --quiet "$scratch"/wheel/*.whl
rm -rf build-pip
env -u PYTHONPATH "$scratch/venv/bin/python" tests/package/consumer.py
env -u PYTHONPATH "$scratch/venv/bin/lisse" train README.md --out "$scratch/run" --steps 2 --sample 0
