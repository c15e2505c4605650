name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # As root on Debian 12, where each command installs all that it needs.
  debian:
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, make test-clang, make test-aarch64, make test-windows]
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 120
    steps:
      - run: apt-get update && apt-get install --yes ca-certificates curl git make
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # It brings the HIP runtime for the simulator's tests, and oneDNN.
      - if: matrix.command == '.ci/run'
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: ${{ matrix.command }}

  # Each system's own compiler, with the libraries that CMake downloads.
  native:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04-arm, macos-15, windows-2022]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    defaults:
      run:
        shell: pwsh
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - if: runner.os == 'Windows'
        uses: ilammy/msvc-dev-cmd@v1
      - if: runner.os == 'Windows'
        run: Add-Content $env:GITHUB_ENV "CC=cl`nCXX=cl"
      - run: python -m pip install ninja nanobind
      - run: cmake --preset develop -DTILEWRIGHT_SIM=OFF
      - run: cmake --build --preset develop
      # These machines have no GPU compiler, so the tests that need one may skip.
      - run: Remove-Item Env:CI; ctest --preset develop
      - run: python -m pip install .
      - run: tilewright bench matmul 256 256 256
      - run: python tests/install/use_wheel.py
