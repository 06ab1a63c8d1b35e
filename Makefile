# Development builds and checks. They live in build/ and .venv/; users install with pip instead.
# docs/testing.md says what each check is for, and what it needs.

PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CMAKE_FLAGS ?=

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

# Two builds of one folder at a time would corrupt it.
LOCKED := $(if $(shell command -v flock),flock build/.lock)
LAUNCHER := $(if $(shell command -v ccache),-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
CTEST = ctest --output-on-failure --no-tests=error --timeout 900 --parallel $(JOBS)
DEVELOP := $(BIN)/python python/develop.py

# ---- Every day ------------------------------------------------------------------------------------

.PHONY: build demo test test-cpp test-python cpp-parts lint format clean

# Release 14. Later ones have checks that the code is not held to.
CLANG_TIDY ?= clang-tidy
CXX_FILES = $(shell find include src python/bindings examples/cpp bench tests/cpp tests/fuzz tests/gpu -name '*.h' -o -name '*.cpp')

build: build/build.ninja
	$(LOCKED) cmake --build build --parallel $(JOBS) --target steppe_python
	@$(LOCKED) $(DEVELOP) link build/python/steppe

demo: build .venv/.has-demo
	$(BIN)/python examples/demo.py

test: test-cpp test-python

test-cpp: cpp-parts
	$(CTEST) --test-dir build

# A target named *-parts builds what a check needs, and runs nothing.
cpp-parts: with-tests
	$(LOCKED) cmake --build build --parallel $(JOBS)

test-python: build .venv/.has-test
	$(BIN)/pytest

lint: build with-tests .venv/.has-dev
	clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(DEVELOP) sources build | xargs -P $(JOBS) -n 1 $(CLANG_TIDY) -p build --config-file=.clang-tidy \
	  --quiet --extra-arg=-Wno-unknown-warning-option

format: .venv/.has-dev
	clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only --select I
	$(BIN)/ruff format

clean:
	rm -rf build python/steppe/_engine python/steppe/_engine.*.so

# ---- Before a release -----------------------------------------------------------------------------

.PHONY: release-check upgrade-check install-check wheel wheel-check separate-build test-neon

# The last release, whose programs and files must still work.
RELEASE := 5bd0fd7
GTEST_SOURCE ?= /usr/src/googletest/googletest

# Every check that needs no GPU, at full length. The fuzzers' seed is today's date, or FUZZ_SEED.
release-check: SEED = $(if $(filter file,$(origin FUZZ_SEED)),$(shell date +%y%m%d),$(FUZZ_SEED))
release-check:
	$(MAKE) test lint page-check mpi-check keras-versions interop-check keras-suite pymc-check cuda-check
	$(MAKE) long-check
	$(MAKE) opencl-check OPENCL_PARTS="gpu-ops gpu-other-ops gpu-tests opencl-driver gpu-programs"
	$(MAKE) fuzz FUZZ_SEED=$(SEED) FUZZ_PROGRAMS=200000 FUZZ_STATEMENTS=20000 FUZZ_SECONDS=300
	$(MAKE) sanitize test-neon separate-build install-check upgrade-check wheel-check

upgrade-check: build .venv/.has-test
	rm -rf build/released
	git archive --prefix=build/released/ $(RELEASE) README.md docs examples tests/data | tar -x
	$(BIN)/pytest tests/install/check_upgrade.py

# Needs g++, clang++ and, on x86-64, qemu-user.
install-check: build .venv/.has-test
	$(BIN)/pytest tests/install/check_library.py

# Writes to dist/. Flags from the environment, such as -march=native, could tie it to this processor.
wheel: .venv/.has-dev
	rm -rf build/wheel
	env -u CXXFLAGS -u CPPFLAGS -u CMAKE_ARGS CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  $(BIN)/python -m build --outdir build/wheel
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl

wheel-check: wheel .venv/.has-test
	$(BIN)/pytest tests/install/check_wheel.py

# Compiles each file alone, since a unity build hides a missing include.
separate-build: .venv/.has-build
	cmake -S . -B build/separate -G Ninja -DSTEPPE_UNITY=OFF -DSTEPPE_PYTHON=ON -DSTEPPE_TESTS=ON \
	  -DCMAKE_BUILD_TYPE=None -DPython_EXECUTABLE=$(BIN)/python $(LAUNCHER) $(CMAKE_FLAGS)
	cmake --build build/separate --parallel $(JOBS)

# Needs g++-aarch64-linux-gnu, qemu-user and GoogleTest's sources.
test-neon: .venv/.has-build
	cmake -S . -B build/aarch64 -G Ninja --toolchain cmake/aarch64-qemu.cmake -DSTEPPE_TESTS=ON \
	  -DSTEPPE_GTEST_SOURCE=$(GTEST_SOURCE) $(LAUNCHER) $(CMAKE_FLAGS)
	cmake --build build/aarch64 --parallel $(JOBS) --target kernel_tests
	ctest --test-dir build/aarch64 --no-tests=error --tests-regex kernel_tests --verbose

# ---- Beside other programs ------------------------------------------------------------------------

.PHONY: page-check mpi-check keras-versions keras-env interop-check keras-suite pymc-check

KERAS_VERSIONS ?= 3.15.1 3.16.0
KERAS_TESTS ?= tests/keras tests/tf tests/profiler tests/docs
KERAS_PYTHON := build/keras-suite/env/bin/python
PYMC_PYTHON := build/pymc/bin/python

# Needs Chromium or Chrome.
page-check: build .venv/.has-test .venv/.has-test-page
	$(BIN)/pytest tests/profiler/check_page.py

# Needs Open MPI's or MPICH's mpirun.
mpi-check: build with-tests .venv/.has-test
	$(LOCKED) cmake --build build --parallel $(JOBS) --target train_tests
	$(BIN)/pytest tests/mpi/check_*.py

# The project's own tests that use Keras, on each release that it supports.
keras-versions: build .venv/.has-test $(KERAS_VERSIONS:%=build/keras-%/keras)
	set -e; for version in $(KERAS_VERSIONS); do \
	  export PYTHONPATH=$(CURDIR)/build/keras-$$version; \
	  KERAS_BACKEND=steppe $(BIN)/python -c "import keras; assert keras.__version__ == '$$version'"; \
	  $(BIN)/pytest $(KERAS_TESTS); \
	done

build/keras-%/keras: | .venv/bin/python
	$(BIN)/python -m pip install --quiet --no-deps --target build/keras-$* keras==$*

# Needs micromamba. The environment has TensorFlow, PyTorch, JAX, and Keras with its tests.
keras-env: | .venv/bin/python
	$(BIN)/python tests/keras_suite/environment.py

interop-check: build keras-env
	@$(LOCKED) $(KERAS_PYTHON) python/develop.py link build/python/steppe
	$(KERAS_PYTHON) -m pytest tests/interop

# For example: make keras-suite SUITE_FLAGS="losses metrics --one-in 8"
keras-suite: build keras-env
	@$(LOCKED) $(KERAS_PYTHON) python/develop.py link build/python/steppe
	$(KERAS_PYTHON) tests/keras_suite/run.py --workers $(JOBS) $(SUITE_FLAGS)

# Python 3.11 gets PyMC 5, and later ones PyMC 6.
pymc-check: build build/pymc/.has-pymc
	@$(LOCKED) $(PYMC_PYTHON) python/develop.py link build/python/steppe
	$(PYMC_PYTHON) -m pytest tests/pymc_models

build/pymc/.has-pymc: pyproject.toml | .venv/bin/python
	$(BIN)/python -m venv build/pymc
	$(PYMC_PYTHON) python/develop.py install pymc
	$(PYMC_PYTHON) -m pip install --quiet ml_dtypes "pytest>=9"
	@touch $@

# ---- Sanitizers and fuzzers -----------------------------------------------------------------------

.PHONY: sanitize sanitize-address sanitize-thread fuzz fuzz-programs fuzz-statements fuzz-loader
.PHONY: save-plans replay-plans

CLANG ?= clang++
# Each seed names a million programs of its own.
FUZZ_SEED ?= 1
FUZZ_PROGRAMS ?= 3000
FUZZ_STATEMENTS ?= 2000
FUZZ_SECONDS ?= 30

# The sanitizers and fuzz-loader need clang and its run-time libraries.
sanitize: sanitize-address sanitize-thread
fuzz: fuzz-programs fuzz-statements fuzz-loader

sanitize-address sanitize-thread: sanitize-%: build/%/build.ninja
	cmake --build build/$* --parallel $(JOBS)
	$(CTEST) --test-dir build/$*

fuzz-programs: with-tests
	$(LOCKED) cmake --build build --parallel $(JOBS) --target random_programs
	build/tests/fuzz/random_programs --first $(FUZZ_SEED)000000 --count $(FUZZ_PROGRAMS)

# Save the plans before a change to the compiler. Replaying them then shows which it has altered.
save-plans replay-plans: %-plans: with-tests
	$(LOCKED) cmake --build build --parallel $(JOBS) --target random_programs
	rm -rf build/plans/$*
	build/tests/fuzz/random_programs --first $(FUZZ_SEED)000000 --count $(FUZZ_PROGRAMS) \
	  --plans build/plans/$*
	$(if $(filter replay,$*),git --no-pager diff --no-index --stat --patch build/plans/save build/plans/replay)

fuzz-statements: with-tests
	$(LOCKED) cmake --build build --parallel $(JOBS) --target random_statements
	build/tests/fuzz/random_statements --first $(FUZZ_SEED)000000 --count $(FUZZ_STATEMENTS)

fuzz-loader: build/address/build.ninja
	cmake --build build/address --parallel $(JOBS) --target loader_fuzzer loader_seeds
	build/address/tests/fuzz/loader_seeds build/address/corpus
	cp tests/data/*.steppe build/address/corpus
	build/address/tests/fuzz/loader_fuzzer build/address/corpus -artifact_prefix=build/address/ \
	  -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -max_len=4096 -timeout=20 \
	  -rss_limit_mb=2048 -malloc_limit_mb=256 -verbosity=0 -print_funcs=0 -print_final_stats=1

build/address/build.ninja build/thread/build.ninja: build/%/build.ninja: | .venv/.has-build
	cmake -S . -B build/$* -G Ninja -DCMAKE_CXX_COMPILER=$(CLANG) -DSTEPPE_SANITIZE=$* \
	  -DSTEPPE_TESTS=ON $(LAUNCHER) $(CMAKE_FLAGS)

# ---- The GPU back end -----------------------------------------------------------------------------

.PHONY: opencl-check opencl-parts opencl-driver cuda-check cuda-toolkit cuda-emulator cuda-parts
.PHONY: cuda-driver cuda-barriers
.PHONY: gpu-check gpu-wheels gpu-parts gpu-tests gpu-ops gpu-other-ops gpu-programs

# CUDA 13's headers and NVRTC: the toolkit's, or else those of NVIDIA's wheels.
CUDA_TOOLKIT ?= $(if $(wildcard /usr/local/cuda/lib64/libnvrtc.so.13),/usr/local/cuda)
CUDA_ROOT = $(or $(CUDA_TOOLKIT),$$(echo $(CURDIR)/.venv/lib/*/site-packages/nvidia/cu13))
DEVICE ?= $(if $(shell nvidia-smi -L 2> /dev/null | grep ^GPU),cuda,opencl)
# A command that the gpu-* targets run their tests under, such as the CUDA emulator.
UNDER ?=
# The targets that opencl-check and cuda-check run.
OPENCL_PARTS ?= gpu-ops gpu-tests opencl-driver gpu-programs
CUDA_PARTS ?= gpu-tests cuda-driver gpu-ops gpu-other-ops cuda-barriers gpu-programs
GPU_PROGRAMS ?= 300
GPU_TESTS := $(filter-out %_cuda.py %_opencl.py %_emulator.py %_barriers.py,$(wildcard tests/gpu/check_*.py))
# The files tests/python/test_*.py that gpu-ops and gpu-other-ops run again on a GPU.
CORE_OPS := math reductions indexing shapes random nn attention convolution control gradients export
OTHER_OPS := loops linalg elementary special sequences statistics image ctc fft distributions \
  decompositions variable tensor function ownership
# Tests that read only a plan. The emulator would take many minutes to run their kernels.
PLAN_ONLY := windows_are_never_stored_whole

# Needs PoCL and CLBlast. PoCL compiles on one thread, so the parts run side by side. It takes 10 s
# for each attention kernel, so only the workloads and check_memory.py test attention here.
opencl-check: opencl-parts
	POCL_WORK_GROUP_METHOD=loops POCL_MAX_PTHREAD_COUNT=1 $(MAKE) --jobs $(JOBS) --output-sync \
	  --old-file gpu-parts DEVICE=opencl GPU_TESTS="$(filter-out %_attention.py,$(GPU_TESTS))" \
	  $(OPENCL_PARTS)

opencl-driver: gpu-parts
	$(BIN)/pytest tests/gpu/check_*opencl.py

opencl-parts: gpu-parts
	$(LOCKED) cmake -B build > /dev/null
	$(LOCKED) cmake --build build --target opencl_headers

# The tests of loops and of attention are left out of gpu-tests, since cuda-barriers runs them.
cuda-check: cuda-parts
	$(MAKE) --jobs $(JOBS) --output-sync --old-file gpu-parts --old-file cuda-parts DEVICE=cuda \
	  UNDER=tests/gpu/emulate GPU_TESTS="$(filter-out %_loops.py %_attention.py,$(GPU_TESTS))" \
	  $(CUDA_PARTS)

cuda-driver: cuda-parts
	tests/gpu/emulate $(BIN)/pytest tests/gpu/check_emulator.py tests/gpu/check_*cuda.py

cuda-barriers: cuda-parts
	tests/gpu/emulate $(BIN)/pytest tests/gpu/check_barriers.py
	EMULATED_ARCHITECTURE=75 EMULATED_SEED=5 tests/gpu/emulate $(BIN)/pytest \
	  tests/gpu/check_loops.py tests/gpu/check_attention.py

cuda-toolkit: $(if $(CUDA_TOOLKIT),,.venv/.has-test-cuda)

cuda-emulator: build with-tests cuda-toolkit
	@grep -q "CUDA_HEADERS:PATH=$(CUDA_ROOT)/include" build/CMakeCache.txt || \
	  $(LOCKED) cmake -B build -DCUDA_HEADERS=$(CUDA_ROOT)/include > /dev/null
	$(LOCKED) cmake --build build --parallel $(JOBS) --target cuda_emulator

cuda-parts: cuda-emulator gpu-parts
	$(LOCKED) cmake --build build --parallel $(JOBS) --target cuda_headers

# For a machine with a card, as docs/gpu.md describes. These two use neither build/ nor .venv/.
# For example: make gpu-check CHECK_FLAGS="kernels workloads"
gpu-check:
	$(PYTHON) tests/gpu/stages.py --device $(DEVICE) $(CHECK_FLAGS)

gpu-wheels:
	$(PYTHON) tests/gpu/stages.py --download-for $(or $(PYTHON_VERSION),$$($(PYTHON) -V | cut -c 8-))

gpu-parts: build with-tests .venv/.has-test
	$(LOCKED) cmake --build build --parallel $(JOBS) --target random_programs

gpu-tests: gpu-parts
	STEPPE_DEVICE=$(DEVICE) $(UNDER) $(BIN)/pytest $(GPU_TESTS)

gpu-ops: gpu-parts
	STEPPE_DEVICE=$(DEVICE) $(UNDER) $(BIN)/pytest $(CORE_OPS:%=tests/python/test_%.py) \
	  -k "not $(PLAN_ONLY)"
	STEPPE_DEVICE=$(DEVICE) EMULATED_KERNELS=count $(UNDER) $(BIN)/pytest \
	  $(CORE_OPS:%=tests/python/test_%.py) -k "$(PLAN_ONLY)"

gpu-other-ops: gpu-parts
	STEPPE_DEVICE=$(DEVICE) $(UNDER) $(BIN)/pytest $(OTHER_OPS:%=tests/python/test_%.py)

gpu-programs: gpu-parts
	STEPPE_DEVICE=$(DEVICE) $(UNDER) build/tests/fuzz/random_programs \
	  --first $(FUZZ_SEED)000000 --count $(GPU_PROGRAMS)

# ---- Benchmarks -----------------------------------------------------------------------------------

.PHONY: bench twins cliffs budgets long-check

# `python -m bench` lists them all. For example: make bench BENCH_FLAGS="survey 3 4 --peers jax"
BENCH_FLAGS ?= training
bench: build
	$(BIN)/python -m bench $(BENCH_FLAGS)

# For example: make twins TWINS_FLAGS="4 15 --peers all"
twins: build .venv/.has-test
	$(BIN)/python -m bench twins $(TWINS_FLAGS)

# For example: make cliffs CLIFFS_FLAGS="--first 1000 --count 200"
cliffs: build
	$(BIN)/python -m bench cliffs $(CLIFFS_FLAGS)

# Records anew the counts that tests/keras/test_counts.py holds the workloads to.
budgets: build
	PYTHONPATH=.:$$PYTHONPATH $(BIN)/python tests/counts/budgets.py

# Needs Debian's dataset-fashion-mnist, 10 GB of memory, and micromamba.
long-check: build .venv/.has-test
	$(BIN)/pytest tests/long/check_*.py
	$(BIN)/python -m bench tf_programs --install
	$${STEPPE_PEERS:-build/peers}/frameworks/bin/pytest tests/interop/check_all_programs.py

# ---- The build folder and the virtual environment -------------------------------------------------

.PHONY: with-tests

# Turns the C++ tests on. If that fails, as without GoogleTest, `make build` must still work.
with-tests: build/build.ninja
	@grep -q STEPPE_TESTS:BOOL=ON build/CMakeCache.txt || \
	  $(LOCKED) cmake -B build -DSTEPPE_TESTS=ON > /dev/null || { \
	  $(LOCKED) cmake -B build -DSTEPPE_TESTS=OFF > /dev/null; exit 1; }

build/build.ninja: | .venv/.has-build
	@mkdir -p build
	$(LOCKED) cmake -S . -B build -G Ninja -DSTEPPE_PYTHON=ON \
	  -DPython_EXECUTABLE=$(BIN)/python $(LAUNCHER) $(CMAKE_FLAGS)

# Marks one group of pyproject.toml's requirements as installed.
.venv/.has-%: pyproject.toml | .venv/bin/python
	$(DEVELOP) install $*
	@touch $@

.venv/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	  echo "steppe needs Python 3.11 or later. Install one, and name it: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }
