# The front door. Each target sets up what it needs; docs/building.md has the details.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help demo test test-dist test-vendor bench bench-sim lint format coverage install wheel
.PHONY: test-address test-thread fuzz
.PHONY: examples sweep sweep-models test-clang test-aarch64 test-windows check-arm test-targets test-sim test-pyd

PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
export VENV ?= $(CURDIR)/.venv
export ONEDNN ?= $(CURDIR)/build/onednn
export TILEWRIGHT_TEST_ROCM ?= $(CURDIR)/build/rocm
export CLANG_FORMAT ?= clang-format-14
export PATH := $(VENV)/bin:$(PATH)
# All our builds share their objects. A base folder would make ccache hash each one's own relative
# paths, and Python sets a locale for the wheel's.
export CCACHE_BASEDIR :=
export CCACHE_SLOPPINESS := locale
ifneq ($(wildcard ../shared/data),)
export TILEWRIGHT_TEST_DATA ?= $(abspath ../shared/data)
endif

# Looked for as a recipe runs, since the set-up may only just have installed it.
with_ccache = CMAKE_CXX_COMPILER_LAUNCHER="$$(command -v ccache)"
with_python = -DPython_EXECUTABLE="$(VENV)/bin/python"
with_peers = -DCMAKE_PREFIX_PATH="$(ONEDNN)"
# PyTorch's packages bring the GPU compiler, so the C++ tests need no toolkit.
nvrtc_folder = $$(echo "$(VENV)"/lib/python*/site-packages/nvidia/cu13/lib)
with_nvrtc = LD_LIBRARY_PATH="$${LD_LIBRARY_PATH:+$$LD_LIBRARY_PATH:}$(nvrtc_folder)"
configure = $(with_ccache) cmake $(CMAKE_ARGS) --preset
cpp_files = git ls-files -z --cached --others --exclude-standard '*.c' '*.cpp' '*.h'

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14 | sed 's/^/make /'

demo: ## Build, run checked kernels on the best device, and print their speed
	scripts/setup.sh build
	$(configure) release
	cmake --build --preset release --target tilewright_cli
	build/release/cli/tilewright info
	build/release/cli/tilewright bench matmul

test: ## Build, and run every test that this machine can run
	scripts/setup.sh test rocm
	$(configure) develop $(with_python)
	cmake --build --preset develop
	$(with_nvrtc) ctest --preset develop
	PYTHONPATH=build/develop/python python -m pytest

test-dist: ## Kill, cut off and fine-tune DiLoCo workers; takes ten minutes, and root
	scripts/setup.sh test namespaces
	$(configure) develop $(with_python)
	cmake --build --preset develop --target tilewright_python
	PYTHONPATH=$(CURDIR)/build/develop/python python -m pytest tests/dist -m long -s

# $(call test_preset,PRESET)
define test_preset
$(configure) $(1)
cmake --build --preset $(1)
$(with_nvrtc) ctest --preset $(1)
endef

test-address: ## Run the C++ tests under AddressSanitizer and UBSan
test-thread: ## Run the C++ tests under ThreadSanitizer
test-address test-thread:
	scripts/setup.sh build sanitizers
	$(call test_preset,$(@:test-%=%))

fuzz: ## Fuzz each parser for ten minutes
	scripts/setup.sh build sanitizers
	$(configure) address
	cmake --build --preset address --target tilewright_fuzz
	python3 tests/fuzz/run.py build/address $(FUZZ_ARGS)

test-clang: ## Run the C++ tests with Clang and libc++, and no OpenMP
	scripts/setup.sh build sources libcxx
	$(call test_preset,clang)

test-aarch64: ## Run the C++ tests for Arm, under qemu
	scripts/setup.sh build sources aarch64
	$(call test_preset,aarch64)

test-windows test-pyd: export WINEPREFIX = $(CURDIR)/build/wine
test-windows test-pyd: export WINEDEBUG = -all
# Wine's debugger would end a program that crashes with status 0.
test-windows test-pyd: export WINEDLLOVERRIDES = winedbg.exe=d
test-windows test-pyd: export LC_ALL = C.UTF-8
test-windows: ## Run the C++ tests for Windows, built by MinGW, under Wine
	scripts/setup.sh build sources mingw
	$(call test_preset,mingw)

# Under Wine, Python cannot start if its output is a file.
windows_python = PYTHONPATH=build/mingw-python/python wine build/windows-python/python.exe $(1) 2>&1 | cat

test-pyd: ## Build the Python package for Windows with MinGW, and try it under Wine
	scripts/setup.sh build sources mingw windows_python
	$(configure) mingw-python $(with_python) \
	  -DPython_LIBRARY="$$(echo "$(CURDIR)"/build/windows-python/libs/python3??.lib)"
	cmake --build --preset mingw-python
	$(call windows_python,tests/install/use_wheel.py)
	$(call windows_python,-m pytest --noconftest tests/python/test_numpy.py)

check-arm: ## Check the NEON kernels alone, in seconds
	scripts/setup.sh build aarch64
	tests/arm/check.sh

test-targets: export TILEWRIGHT_TEST_KERNELS = $(CURDIR)/build/targets
test-targets: ## Compile every default kernel for every GPU, and fail on a spill; takes an hour
	scripts/setup.sh test amd
	$(configure) develop $(with_python)
	cmake --build --preset develop --target tilewright_tests
	$(with_nvrtc) build/develop/tests/tilewright_tests --gtest_also_run_disabled_tests \
	  --gtest_filter='Compile/EveryTarget.DISABLED_*'

test-sim: ## Run the whole conformance suite, and a model, on the simulated GPUs; takes an hour
	scripts/setup.sh test amd rocm
	$(configure) develop $(with_python)
	cmake --build --preset develop
	python -m pytest -v tests/sim/long_checks.py $(SIM_ARGS)

test-vendor: ## Run ROCm's own tests, and llama.cpp, on the simulator; takes hours
	scripts/setup.sh test gguf
	$(configure) develop $(with_python)
	cmake --build --preset develop --target tilewright_tests
	tests/sim/vendor/unpack.sh build/vendor
	python tests/sim/vendor/check.py build/vendor $(VENDOR_ARGS)

bench: ## Time our kernels beside oneDNN, cuBLASLt and PyTorch
	scripts/setup.sh test onednn
	$(configure) everything $(with_python) $(with_peers)
	cmake --build --preset everything
	shopt -s nullglob; for program in build/everything/bench/bench_*; do $$program; done
	for program in gemm attention rows conv collectives call_cost first_call; do \
	  PYTHONPATH=build/everything/python python bench/$$program.py; \
	done
	PYTHONPATH=build/everything/python:compat/python python bench/adapter_cost.py

sweep: ## Check and time seeded random cases beside their peers; the worst come first
sweep-models: ## The same for tokenizing, quantising, loading a model and starting up
sweep sweep-models:
	scripts/setup.sh test
	$(configure) develop $(with_python)
	cmake --build --preset develop --target tilewright_python tilewright_cli
	PATH="$(CURDIR)/build/develop/cli:$$PATH" PYTHONPATH=build/develop/python:bench \
	  python -m $(subst -,.,$@) $(SWEEP_ARGS) | tee build/$@.md

examples: ## Train and run real models beside PyTorch; this downloads two small ones
	scripts/setup.sh test
	$(configure) develop $(with_python)
	cmake --build --preset develop --target tilewright_python
	for program in train_llama train_resnet wan; do \
	  PYTHONPATH=build/develop/python python examples/$$program.py; \
	done

bench-sim: ## Time the AMD simulator
	scripts/setup.sh test amd rocm
	$(configure) develop $(with_python)
	cmake --build --preset develop --target tilewright_cli
	PYTHONPATH=tests/sim python bench/simulator_speed.py

lint: ## Check the code with clang-format, ruff, mypy and clang-tidy
	scripts/setup.sh test onednn lint
	$(cpp_files) | xargs -0 $(CLANG_FORMAT) --dry-run --Werror
	ruff format --check
	ruff check
	mypy
	$(configure) everything $(with_python) $(with_peers)
	python scripts/tidy.py build/everything

format: ## Format the C, C++ and Python
	scripts/setup.sh format
	$(cpp_files) | xargs -0 $(CLANG_FORMAT) -i
	ruff check --select I --fix
	ruff format

coverage: ## Run the tests, and report the lines that they miss
	scripts/setup.sh test rocm coverage
	$(configure) coverage $(with_python)
	cmake --build --preset coverage
	find build/coverage -name '*.gcda' -delete
	$(with_nvrtc) ctest --preset coverage
	TILEWRIGHT_BUILD=build/coverage PYTHONPATH=build/coverage/python python -m pytest --cov=tilewright
	gcovr build/coverage --filter '(cli|kernels|python|src)/' --txt

install: ## Install the libraries, headers and command under PREFIX
	scripts/setup.sh build
	$(configure) release
	cmake --build --preset release
	cmake --install build/release --prefix "$(PREFIX)"

# Left to itself, the wheel's build calls the compiler by Python's name for it, and misses ccache.
wheel: ## Build the Python wheel into dist/, and try it in a clean environment
	scripts/setup.sh build python
	$(with_ccache) CXX="$${CXX:-c++}" python -m pip wheel --no-deps --wheel-dir dist .
	tests/install/wheel.sh "$$(ls -t dist/*.whl | head -1)"
	@echo "commit $$(git describe --always --dirty --abbrev=40)"; ls -t dist/*.whl | head -1 | xargs sha256sum
