#!/usr/bin/env bash
# Usage: check.sh CHECK, in the environment that CMakeLists.txt gives it.
set -euo pipefail
source "$(dirname "$0")/common.sh"

scratch=$BUILD/tests/install/$1
prefix="$scratch/moved prefix"
example=$SOURCE/examples/c
rm -rf "$scratch"
mkdir -p "$scratch"
cd "$scratch"

# Installs and then moves the tree, so that a path written into it would show. Sets `libraries`.
install_tree() {
  "$CMAKE" --install "$BUILD" --prefix "$scratch/prefix" >/dev/null
  mv prefix "$prefix"
  libraries=$(dirname "$(find "$prefix" -name libtilewright.a)")
}

# run_program PROGRAM shared|static
run_program() {
  local kind=static
  if [[ $(needed_by "$1") == *libtilewright.so.* ]]; then
    kind=shared
  fi
  [[ $kind == "$2" ]] || fail "$1 has the $kind library; expected the $2 one"
  "$1"
}

# build_example DEFAULT_KIND CMAKE_OPTION...
build_example() {
  "$CMAKE" -S "$example" -B example "${@:2}"
  "$CMAKE" --build example
  run_program example/linear "$1"
  run_program example/train "$1"
  run_program example/linear_shared shared
  run_program example/linear_static static
}

# Each library defines exactly the functions that the headers declare.
check_exports() {
  install_tree
  grep -ohP '^TW_API .*?\Ktw_\w+(?=\()' "$prefix"/include/tilewright/*.h | sort >declared
  nm --defined-only --dynamic "$libraries/libtilewright.so" | awk '{ print $3 }' | sort >shared
  nm --defined-only --extern-only "$libraries/libtilewright.a" | awk '$3 { print $3 }' | sort >static
  diff declared shared
  diff declared static
  if readelf --section-groups "$libraries/libtilewright.a" | grep COMDAT; then
    fail "the static library has groups that a user's could replace"
  fi
}

check_needs() {
  install_tree
  require_self_contained "$prefix"
}

check_find_package() {
  install_tree
  build_example shared -DCMAKE_PREFIX_PATH="$prefix"
}

# shellcheck disable=SC2046  # pkg-config prints a list of words
check_pkg_config() {
  if ! command -v pkg-config >/dev/null; then
    [[ -z ${CI:-} ]] || fail "pkg-config is missing"
    echo "Skipped: pkg-config is missing"
    exit 77
  fi
  prefix=$scratch/moved
  install_tree
  export PKG_CONFIG_PATH=$libraries/pkgconfig
  "$CC" "$example/linear.c" -o shared $(pkg-config --cflags --libs tilewright)
  LD_LIBRARY_PATH=$libraries run_program ./shared shared
  "$CC" "$example/linear.c" -o static \
    $(pkg-config --cflags --libs --static tilewright | sed 's/-ltilewright/-l:libtilewright.a/')
  run_program ./static static
}

# libtensorcore exports what its headers declare, and is found under tensorcore's own names.
# shellcheck disable=SC2046
check_tensorcore() {
  prefix=$scratch/moved
  install_tree
  grep -hv '^static\|/\*' "$prefix"/include/tensorcore/*.h | grep -oP '\btc_\w+(?=\()' | sort >declared
  nm --defined-only --dynamic "$libraries/libtensorcore.so" | awk '{ print $3 }' | sort >shared
  diff declared shared

  "$CMAKE" -S "$SOURCE/examples/tensorcore" -B example -DCMAKE_PREFIX_PATH="$prefix"
  "$CMAKE" --build example
  example/decode_step
  run_program example/train_step static
  if command -v pkg-config >/dev/null; then
    "$CC" "$SOURCE/examples/tensorcore/train_step.c" -o train_step \
      $(PKG_CONFIG_PATH=$libraries/pkgconfig pkg-config --cflags --libs tensorcore)
    ./train_step
  fi
}

# This also tries a build with no GPU back end.
check_add_subdirectory() {
  local sources
  mapfile -t sources < <(grep '^FETCHCONTENT_SOURCE_DIR_.*=.' "$BUILD/CMakeCache.txt")
  build_example static -DTILEWRIGHT_CHECKOUT="$SOURCE" -DTILEWRIGHT_GPU=OFF \
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "${sources[@]/#/-D}"

  grep -q '^CMAKE_BUILD_TYPE:STRING=$' example/CMakeCache.txt || fail "the parent's build type changed"
  grep '"command"' example/compile_commands.json >commands
  grep -q -- '-O3 .*/src/cpu/' commands || fail "the kernels are not optimised"
  if grep 'examples/c/linear\.c' commands | grep -E -- ' -(D|O|W|f|std)|/(src|kernels) '; then
    fail "our settings reach the parent's code"
  fi
}

"check_$1"
