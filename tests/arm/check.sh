#!/usr/bin/env bash
# Compiles the NEON kernels alone, and runs them under qemu on a core with every extension, on one
# with dotprod, and on one with none. `make test-aarch64` is the whole proof; this is the quick one.
set -euo pipefail
cd "$(dirname "$0")/../.."

program=$(mktemp)
trap 'rm -f "$program"' EXIT
aarch64-linux-gnu-g++ -std=c++20 -w -static \
  -DHWY_IS_DEBUG_BUILD=0 -DFMT_HEADER_ONLY -Iinclude -Ikernels -Isrc -o "$program" \
  tests/arm/kernels_check.cpp src/cpu/isa/neon{,_linear}.cpp src/os/{linux,posix}.cpp

# expect CORE KERNELS
expect() {
  diff <(qemu-aarch64 -cpu "$1" "$program" || echo "failed on $1") <(printf 'neon %s\n' "${@:2}")
}
expect max basic bf16 dotprod i8mm
expect neoverse-n1 basic dotprod
expect cortex-a53 basic
echo "The NEON kernels work."
