#!/bin/sh
# Installs the system packages that Lisse needs, and makes the virtual environment .venv.
# With --dev, also installs the formatter, the linter, the browser that tests the page of a report, and OpenCL on the CPU.
set -eu
cd "$(dirname "$0")"

packages="ca-certificates g++ make cmake ninja-build ccache llvm-19-dev libfmt-dev libxxhash-dev zlib1g-dev
  libkissfft-dev nlohmann-json3-dev libopenblas64-0-pthread libgtest-dev libgmock-dev python3-dev python3-venv
  libprotobuf-dev dataset-fashion-mnist openmpi-bin"
case "$*" in
  "") ;;
  --dev) packages="$packages git chromium clang-format-19 clang-tidy-19 pocl-opencl-icd libclblast-dev oclgrind" ;;
  *)
    echo "usage: ./setup.sh [--dev]" >&2
    exit 2
    ;;
esac

if ! command -v apt-get >/dev/null; then
  cat >&2 <<'TEXT'
This is not Debian or Ubuntu. Install these with your package manager, then run `make`:

  to build   g++ 12 or later, make, CMake 3.22 or later, Ninja, and ccache if you like
  libraries  LLVM 19 (the shared library), fmt, xxHash, zlib, KissFFT, nlohmann-json, protobuf and GoogleTest, with their
             headers
  linalg     OpenBLAS with LAPACK, 64-bit integers and pthreads, as libopenblas64.so.0
  Python     3.11 or later, with its headers and its venv module
  processes  Open MPI, for mpirun and its tests
  make demo  the four files of Fashion-MNIST, in a folder that you name: make demo DATA=folder
  make lint  git, clang-format 19 and clang-tidy 19
TEXT
  exit 1
fi

missing=""
for package in $packages; do
  dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q "ok installed" || missing="$missing $package"
done

if [ -n "$missing" ]; then
  echo "Installing:$missing"
  sudo=""
  if [ "$(id -u)" -ne 0 ]; then
    sudo=sudo
    command -v sudo >/dev/null || {
      echo "There is no sudo. As root, run: apt-get install$missing" >&2
      exit 1
    }
  fi
  $sudo apt-get update -qq
  # shellcheck disable=SC2086 # a list of words
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi

make --no-print-directory venv
echo "Lisse is set up. Next: make"
