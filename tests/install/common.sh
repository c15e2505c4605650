# shellcheck shell=bash
# What the checks of an installed tree and of a wheel share.

fail() {
  echo "$1" >&2
  exit 1
}

needed_by() {
  objdump -p "$1" | awk '$1 == "NEEDED" { print $2 }'
}

# No library or command of ours in a folder may need more than the compiler's run-time libraries,
# but for those that a wheel bundles in lib/, which may need each other.
require_self_contained() {
  local files file runtime='^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|g?omp|tilewright))\.so'
  mapfile -t files < <(find "$1" -type f \( -name '*.so*' -o -name tilewright \))
  ((${#files[@]} > 0)) || fail "$1 holds no library"
  for file in "${files[@]}"; do
    local beside=
    [[ $file != */tilewright/lib/* ]] || beside=$(ls "$(dirname "$file")")
    if needed_by "$file" | grep -Ev "$runtime" | grep -Fvx "$beside"; then
      fail "$file needs the libraries above"
    fi
  done
}
