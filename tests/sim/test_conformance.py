"""The library's own GPU kernels pass the conformance suite under --check."""

import re

import pytest

import simulator

# The suite is too long to simulate whole: gfx942 takes most of it, and the others a sample.
# gfx950 is missing because this hipRTC is older than that GPU.
LONG = "*Huge*:*BatchOfManyTinyMatrices*"
SAMPLE = [
    "MatmulConformance.WholeTiles",
    "MatmulConformance.SizesAroundTileEdges",
    "MatmulFloats.*",
    "AttentionConformance.Forward",
]
FILTERS = {
    "gfx942": f"Matmul*/hip0_default_*:AttentionConformance.*/hip0_default_bf16-{LONG}",
    **dict.fromkeys(
        ["gfx90a", "gfx1100", "gfx1201"], ":".join(f"{tests}/hip0_default_*" for tests in SAMPLE)
    ),
}


@pytest.mark.parametrize("gpu", FILTERS)
def test_conformance(gpu, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(simulator.FOLDER / "cache"))
    suite = [simulator.BUILD / "tests/tilewright_tests", f"--gtest_filter={FILTERS[gpu]}"]
    result = simulator.simulate("--gpu", gpu, "--check", "--", *suite, "--gtest_brief=1")
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    assert int(re.search(r"PASSED  \] (\d+) tests", result.stdout)[1]) >= 20
