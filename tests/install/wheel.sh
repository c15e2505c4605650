#!/usr/bin/env bash
# Usage: wheel.sh WHEEL
#
# Installs a wheel in a new environment, and uses it from outside the checkout.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
source "$here/common.sh"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${VENV:-$here/../../.venv}/bin/python" -m venv "$scratch"
"$scratch/bin/pip" install --quiet --disable-pip-version-check "$1"
cd "$scratch"

require_self_contained lib/python*/site-packages/tilewright
grep -q PCRE2 lib/python*/site-packages/tilewright-*.dist-info/licenses/THIRD_PARTY_NOTICES
bin/tilewright info
rocm=${TILEWRIGHT_TEST_ROCM:-$OLDPWD/build/rocm}
if [[ -e $rocm ]]; then
  ROCM_PATH=$rocm LD_PRELOAD=$rocm/lib/libstdc++.so.6 TILEWRIGHT_CACHE=$scratch/cache \
    timeout 120 bin/tilewright sim --check -- bin/tilewright bench matmul 64 64 64 --device hip
fi
bin/python -I "$here/use_wheel.py"
bin/python -I - <<'PYTHON'
import numpy as np
import tilewright as tw

with tw.dist.DiLoCo({"a": np.ones(3, "f")}, url="file://store"), open("/proc/self/maps") as maps:
    assert "tilewright/lib/libgloo" in maps.read(), "the wheel's own Gloo is not in use"
PYTHON
echo "The wheel works."
