# The everyday commands. All of them share one CMake build, in build/, so the library is compiled once.
#
#   make              build everything; .venv/bin/python can then import lisse
#   make demo         train a classifier on Fashion-MNIST, in C++; DATA=folder names the data
#   make demo-python  the same in Python
#   make test         run the C++ and Python tests
#   make test-peers   compare with JAX, Equinox, Optax and others, in a virtual environment of their own
#   make test-gpu     run the tests of kernels and operations on a GPU; see docs/gpu.md
#   make bench-gpu    time Lisse beside JAX and PyTorch on a GPU; PEERS=folder names their virtual environment
#   make sanitize     run the C++ tests under AddressSanitizer and UBSan, in a build of their own
#   make sanitize-threads  the same under ThreadSanitizer
#   make fuzz         fuzz the readers of arrays, ONNX and exports for a minute each; needs clang-19 and libclang-rt-19-dev
#   make bench        time Lisse beside JAX, PyTorch, ONNX Runtime and OpenBLAS; see docs/speed.md
#   make reference    write the reference of the API, as build/reference.html
#   make api          record the public names in tests/api; needs clang-19
#   make wheel        build a wheel that carries LLVM and the other libraries, in dist/; needs patchelf
#   make lint         check format, lint, types and the order of the folders
#   make format       format the sources
#   make clean        remove the build

PYTHON ?= python3
BENCH = --rounds 3
DATA = /usr/share/datasets/fashion-mnist
# Through the environment, a folder's name needs no quoting.
export DEMO_DATA := $(value DATA)

CXX_SOURCES = $(wildcard $(shell git ls-files --cached --others --exclude-standard '*.cpp' '*.h'))
VENV_PYTHON = PYTHONPATH="$$PWD/build/python" .venv/bin/python
CONFIGURE = cmake -B build -G Ninja --log-level=WARNING

# $(call need,command,package)
need = @command -v $(1) >/dev/null || \
  { echo "Lisse needs $(1). On Debian or Ubuntu, run ./setup.sh, or: sudo apt-get install $(2)" >&2; exit 1; }

.PHONY: all demo demo-python test test-peers test-gpu bench bench-gpu sanitize sanitize-threads fuzz reference api wheel lint format clean venv build-tools demo-data
# Ninja runs the jobs in parallel, and two Ninjas must not share a folder.
.NOTPARALLEL:

all: build/configured
	cmake --build build --target all stubs

demo: demo-data build/build.ninja
	cmake --build build --target fashion_mnist
	@build/examples/fashion_mnist "$$DEMO_DATA"

demo-python: demo-data build/configured
	cmake --build build --target _core
	@$(VENV_PYTHON) examples/fashion_mnist.py "$$DEMO_DATA"

test: all
	ctest --test-dir build --output-on-failure
	$(VENV_PYTHON) -m pytest -n 2

test-peers: build/configured .venv-peers/installed
	cmake --build build --target _core
	.venv-peers/bin/python -m pytest -n 2 tests/peers

bench: build/configured $(if $(PEERS),,.venv-bench/installed)
	cmake --build build --target _core sweep
	build/bench/sweep
	PYTHONPATH="$$PWD/build/python" "$(or $(PEERS),.venv-bench)/bin/python" bench/run.py --json build/bench.json $(BENCH)

# The first GPU that is found, unless LISSE_DEVICE names another device.
test-gpu bench-gpu: export LISSE_DEVICE := $(or $(LISSE_DEVICE),gpu)

test-gpu: all
	$(VENV_PYTHON) -m pytest tests/gpu
	LISSE_GPU_LIBRARIES=1 $(VENV_PYTHON) -m pytest tests/gpu/test_products.py tests/gpu/test_library_attention.py
	$(VENV_PYTHON) -m pytest tests/python/test_attention.py -k "not by_hand and not compiles_nothing"
	$(VENV_PYTHON) tests/gpu/tables.py

bench-gpu: build/configured
	@test -n "$(PEERS)" || { echo "Name a virtual environment that has JAX and PyTorch for your GPU: PEERS=folder" >&2; exit 1; }
	cmake --build build --target _core
	PYTHONPATH="$$PWD/build/python" "$(PEERS)/bin/python" bench/gpu.py

sanitize: | build-tools
	cmake -B build-sanitize -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Sanitize -DLISSE_BUILD_EXAMPLES=OFF \
	  -DCMAKE_CXX_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -g1"
	cmake --build build-sanitize --target lisse_tests
	build-sanitize/tests/cpp/lisse_tests --gtest_brief=1

fuzz: build/build.ninja
	$(call need,clang++-19,clang-19 libclang-rt-19-dev)
	cmake --build build --target lisse
	tools/fuzz.sh
	tools/fuzz_onnx.sh
	tools/fuzz_export.sh

# Some tests start threads after a fork, and some ask for impossible sizes.
sanitize-threads: | build-tools
	cmake -B build-sanitize-threads -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Sanitize \
	  -DLISSE_BUILD_EXAMPLES=OFF -DCMAKE_CXX_FLAGS="-fsanitize=thread -g1"
	cmake --build build-sanitize-threads --target lisse_tests
	TSAN_OPTIONS="halt_on_error=1 die_after_fork=0 allocator_may_return_null=1" \
	  build-sanitize-threads/tests/cpp/lisse_tests --gtest_brief=1

reference: build/configured
	cmake --build build --target _core
	$(VENV_PYTHON) tools/api/reference.py build/reference.html
	@echo "Open build/reference.html"

api: build/configured .venv-peers/installed
	$(call need,clang++-19,clang-19)
	cmake --build build --target _core
	.venv-peers/bin/python tools/api/lists.py
	.venv/bin/python tools/api/interface_names.py

# Under the compiler's name in build/, ccache supplies the objects.
wheel: build/configured
	$(call need,patchelf,patchelf)
	CXX=$$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' build/CMakeCache.txt) \
	  .venv/bin/python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir build-pip/wheel .
	tools/make_wheel.sh build-pip/wheel/*.whl dist
	rm -rf build-pip

lint: all
	$(call need,git,git)
	$(call need,clang-format-19,clang-format-19)
	$(call need,clang-tidy-19,clang-tidy-19)
	@clang-format-19 --dry-run --Werror $(CXX_SOURCES)
	.venv/bin/python -m ruff format --check
	.venv/bin/python -m ruff check
	MYPYPATH=build/python .venv/bin/python -m mypy
	.venv/bin/python tools/check_layers.py
	.venv/bin/python tools/tidy.py

format: venv
	$(call need,git,git)
	$(call need,clang-format-19,clang-format-19)
	@clang-format-19 -i $(CXX_SOURCES)
	.venv/bin/python -m ruff check --quiet --select I --fix
	.venv/bin/python -m ruff format

clean:
	rm -rf build build-pip build-sanitize build-sanitize-threads

build-tools:
	$(call need,$(firstword $(CXX)),g++)
	$(call need,cmake,cmake)
	$(call need,ninja,ninja-build)

demo-data:
	@test -d "$$DEMO_DATA" || { printf '%s\n' "There is no folder '$$DEMO_DATA'." \
	  "Install the package dataset-fashion-mnist, or name a folder with its four files: make demo DATA=folder" >&2; \
	  exit 1; }

# The C++ demo needs neither Python nor GoogleTest.
build/build.ninja: | build-tools
	$(CONFIGURE) -DLISSE_BUILD_TESTS=OFF -DLISSE_BUILD_PYTHON=OFF

build/configured: .venv/installed | build-tools
	$(CONFIGURE) -DLISSE_BUILD_TESTS=ON -DLISSE_BUILD_PYTHON=ON -DPython_EXECUTABLE="$$PWD/.venv/bin/python"
	@touch $@

venv: .venv/installed

.venv/installed: pyproject.toml
	$(call need,$(PYTHON),python3)
	@$(PYTHON) tools/make_venv.py .venv dev
	@touch $@

# Apart, so that nothing else can come to need a peer. It takes the Python that the extension is built for.
.venv-peers/installed: .venv/installed
	@.venv/bin/python tools/make_venv.py .venv-peers peers
	@touch $@

.venv-bench/installed: .venv/installed
	@.venv/bin/python tools/make_venv.py .venv-bench bench
	@touch $@
