#!/bin/sh
# Installs Lisse outside the checkout, and trains a model with each copy. Run it after `make`.
#
# Usage: tools/check_install.sh [WAY...]. The first two ways are the default, and the last three see only what is committed.
#
#   find_package   cmake --install, and a C++ project that finds it
#   pip            a wheel that uses the system's libraries
#   sdist          the source distribution
#   git            pip, from a git URL
#   fetch_content  a C++ project that builds Lisse as a part of itself
#
# Each build has the compiler name and the relative paths that build/ has, so that ccache supplies the library's objects.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
CXX=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' build/CMakeCache.txt)
export CXX
unset PYTHONPATH

# $1 is the folder to build in, and the rest are CMake's options.
run_cpp_consumer() {
  cmake -S tests/package -G Ninja -B "$@"
  cmake --build "$1" --target consumer
  "$1/consumer"
}

# $1 is what pip installs.
run_python_consumer() {
  .venv/bin/python -m venv "$work/venv"
  CCACHE_BASEDIR=$work TMPDIR=$work "$work/venv/bin/pip" install --quiet "$1"
  "$work/venv/bin/python" tests/package/consumer.py
  "$work/venv/bin/lisse" train README.md --out "$work/run" --steps 2 --sample 0
}

[ $# -gt 0 ] || set -- find_package pip
for way; do
  echo "-- Installing by $way"
  work=$scratch/$way
  mkdir "$work"
  case $way in
    find_package)
      cmake --install build --prefix "$work/first" >/dev/null
      mv "$work/first" "$work/moved prefix" # an installed copy must not depend on where it was put
      run_cpp_consumer "$work/build" -DCMAKE_PREFIX_PATH="$work/moved prefix"
      ;;
    pip)
      .venv/bin/python -m pip wheel --quiet --no-deps --no-build-isolation --check-build-dependencies --wheel-dir "$work" .
      rm -rf build-pip
      run_python_consumer "$work"/*.whl
      ;;
    sdist)
      git clone --quiet . "$work/source"
      (cd "$work/source" && "$checkout/.venv/bin/python" -c 'import scikit_build_core.build as b; b.build_sdist("..")')
      run_python_consumer "$work"/*.tar.gz
      ;;
    git)
      run_python_consumer "git+file://$checkout"
      ;;
    fetch_content)
      git clone --quiet . "$work/source"
      export CCACHE_BASEDIR="$work/source"
      run_cpp_consumer "$work/source/build" -DFETCHCONTENT_SOURCE_DIR_LISSE="$work/source"
      export CCACHE_BASEDIR="$checkout"
      ;;
    *)
      echo "There is no way called '$way'. There are find_package, pip, sdist, git and fetch_content." >&2
      exit 2
      ;;
  esac
done
