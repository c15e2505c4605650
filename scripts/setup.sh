#!/usr/bin/env bash
# Usage: scripts/setup.sh STEP...
#
# Gets what the Makefile's targets need, and leaves alone what is there. Root gets Debian's
# packages. Anyone else gets tools in a virtual environment, and libraries from CMake's downloads.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=${VENV:-$PWD/.venv}
python=${PYTHON:-python3}
PATH=$venv/bin:$PATH

has() {
  command -v "$1" >/dev/null
}

# refuse WHAT PACKAGE...
refuse() {
  echo "Tilewright needs $1. On Debian, root gets it with: apt-get install ${*:2}" >&2
  exit 1
}

# Installs those of Debian's packages that are missing, if we are root on such a system.
offer_packages() {
  if ((EUID != 0)) || ! has apt-get; then
    return
  fi
  local package missing=()
  for package; do
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>&1) != installed ]]; then
      missing+=("$package")
    fi
  done
  if ((${#missing[@]} > 0)); then
    echo "Installing ${missing[*]}" >&2
    # A source that cannot be reached matters only if the next command needs it.
    apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove \
      "${missing[@]}" >/dev/null
  fi
}

# need_program PROGRAM PACKAGE
need_program() {
  has "$1" || offer_packages "$2"
  has "$1" || refuse "$1" "$2"
}

is_new_python() {
  "$1" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null
}

can_make_venv() {
  is_new_python "$python" && "$python" -c 'import ensurepip' 2>/dev/null
}

# pip asks no index for what the environment already has.
pip_install() {
  if ! is_new_python "$venv/bin/python" || [[ ! -x $venv/bin/pip ]]; then
    can_make_venv || offer_packages python3-venv
    can_make_venv || refuse "Python 3.10 or later, with venv" python3-venv
    "$python" -m venv "$venv"
  fi
  "$venv/bin/python" -m pip install --disable-pip-version-check "$@" | sed '/already satisfied/d'
}

has_new_cmake() {
  has cmake && printf 'cmake version 3.24\n%s\n' "$(cmake --version | sed -n 1p)" | sort -VC
}

has_python_headers() {
  "$venv/bin/python" -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'
}

step_build() {
  need_program "${CXX:-c++}" g++
  offer_packages cmake ninja-build ccache libgloo-dev libhiredis-dev \
    libcli11-dev libfmt-dev libhwy-dev libpcre2-dev libxxhash-dev libyaml-cpp-dev nlohmann-json3-dev
  if ! has_new_cmake || ! has ninja; then
    pip_install 'cmake>=3.24' ninja
  fi
}

step_python() {
  pip_install pip
  has_python_headers || offer_packages python3-dev
  has_python_headers || refuse "Python's C headers" python3-dev
}

step_test() {
  step_build
  step_python
  offer_packages git libgmock-dev libgtest-dev pkg-config redis-server
  pip_install --requirement scripts/requirements-test.txt
}

# The compile tests for AMD GPUs skip without these.
step_amd() {
  need_program clang-22 clang-22
  need_program ld.lld-22 lld-22
}

# LLVM's symbolizer names the lines of a report.
step_sanitizers() {
  step_amd
  offer_packages libclang-rt-22-dev llvm-22 libgmock-dev libgtest-dev
}

step_format() {
  need_program git git
  need_program "${CLANG_FORMAT:-clang-format-14}" clang-format-14
  pip_install --requirement scripts/requirements-lint.txt
}

step_lint() {
  step_format
  need_program "${CLANG_TIDY:-clang-tidy-22}" clang-tidy-22
}

step_namespaces() {
  need_program ip iproute2
}

step_gguf() {
  pip_install gguf
}

step_coverage() {
  pip_install gcovr pytest-cov
}

# from_conda PREFIX PACKAGE...: fails if there is no conda.
from_conda() {
  local conda
  for conda in micromamba mamba conda; do
    if has $conda; then
      $conda create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" ||
        exit
      return
    fi
  done
  return 1
}

# Debian's oneDNN is too old to be a fair peer, and PyPI's threads through TBB.
step_onednn() {
  local prefix=${ONEDNN:-$PWD/build/onednn}
  [[ -e $prefix/include/dnnl.hpp ]] || from_conda "$prefix" 'onednn=3.13=omp*' ||
    echo "Going on without oneDNN 3.13: install micromamba, or set ONEDNN to its prefix." >&2
}

# The real HIP runtime, which the simulator's tests run on.
step_rocm() {
  local prefix=${TILEWRIGHT_TEST_ROCM:-$PWD/build/rocm}
  [[ $(uname -sm) != "Linux x86_64" || -e $prefix/lib/libamdhip64.so ]] ||
    from_conda "$prefix" {hip-runtime-amd,rocr-runtime,rocm-comgr}=6.3.3 rocm-device-libs=6.4.3 ||
    echo "Going on without HIP, so the simulator's tests skip: install micromamba." >&2
}

# Debian's source trees of our libraries, for the builds that cannot link the system's. Without
# apt-get, CMake downloads them. The index is our own, so this needs no root and changes no setting.
step_sources() {
  local folder=$PWD/build/sources work=$PWD/build/apt pair
  if [[ -d $folder ]] || ! has apt-get; then
    return
  fi
  need_program dpkg-source dpkg-dev
  rm -rf "$work"
  mkdir -p "$work"/{lists/partial,trees}
  # shellcheck disable=SC2016  # the fields are apt's
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
    sort -u >"$work/sources.list"
  [[ -s $work/sources.list ]] || return 0
  local apt=(apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  for pair in cli11:cli11 fmt:fmtlib googletest:googletest highway:highway json:nlohmann-json3 \
    pcre2:pcre2 xxhash:xxhash yaml:yaml-cpp; do
    (cd "$work" && "${apt[@]}" source "${pair#*:}" >/dev/null)
    mv "$work/${pair#*:}"-*/ "$work/trees/${pair%:*}"
  done
  mv "$work/trees" "$folder"
  rm -rf "$work"
}

# Unpacked, not installed: Debian would remove any other version of libc++ to make room.
step_libcxx() {
  local folder=$PWD/build/libcxx package
  need_program clang++-22 clang-22
  if [[ -d $folder ]] || ! has apt-get; then
    return
  fi
  mkdir -p "$folder.part"
  (cd "$folder.part" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download libc++{,abi}-22-dev)
  for package in "$folder.part"/*.deb; do
    dpkg-deb --extract "$package" "$folder.part"
  done
  mv "$folder.part" "$folder"
}

step_aarch64() {
  need_program aarch64-linux-gnu-g++ g++-aarch64-linux-gnu
  need_program qemu-aarch64 qemu-user
}

step_mingw() {
  need_program x86_64-w64-mingw32-g++-posix g++-mingw-w64-x86-64-posix
  offer_packages wine64
  need_program wine wine
}

# Windows' own Python, of the same version as ours, to build against and to run under Wine. NumPy 2
# and the optional module _wmi call functions that Wine 8 lacks.
step_windows_python() {
  local prefix=$PWD/build/windows-python version
  pip_install 'nanobind>=3.1,<4'
  version=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
  [[ -e $prefix/python.exe ]] ||
    CONDA_SUBDIR=win-64 from_conda "$prefix" --no-deps "python=$version" vc14_runtime libffi libzlib ||
    { echo "Python for Windows comes from conda-forge: install micromamba." >&2 && exit 1; }
  rm -f "$prefix/DLLs/_wmi.pyd"
  [[ -d $prefix/Lib/site-packages/numpy ]] ||
    pip_install --target "$prefix/Lib/site-packages" --platform win_amd64 --only-binary=:all: \
      'numpy<2' ml_dtypes pytest colorama hypothesis
}

for step; do
  "step_$step"
done
