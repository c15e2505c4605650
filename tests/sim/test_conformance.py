"""The library's own GPU kernels pass the conformance suite under --check."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import simulator

# The suite is too long to simulate whole: gfx942 takes most of it, and the others a sample.
LONG = "*Huge*:*BatchOfManyTinyMatrices*"
SAMPLE = [
    "MatmulConformance.WholeTiles",
    "MatmulConformance.SizesAroundTileEdges",
    "MatmulFloats.*",
    "AttentionConformance.Forward",
    "GeneralConformance.SmallIntegersInFp8AreExact",
]
# Each type of weights costs three compiles.
LINEAR_SAMPLE = "LinearTypes.EveryWeightIsInItsPlace/hip0_default_q4_0"
LINEAR = "Linear*/hip0_default_q4_0:LinearTypes.*/hip0_default_q6_k:LinearTypes.*/hip0_default_f16"
GENERAL = ":".join(
    f"GeneralConformance.{test}/hip0_default_*"
    for test in ["MxAndNvfp4", "EveryStepAtOnce", "ManyGroupsAndNoRows", "PairsOfNarrowTypes"]
)
ROWS = "RowConformance.InPlace/hip0_default_bf16:Rows.APlace*/hip0_default_f32"
CONV = "ConvConformance.Sample/hip0_default_bf16"
QUANTIZERS = "QuantizerConformance.PackedPairsInAnyLayout/hip0_default_bf16"
MODEL = "SampleConformance.*/hip0_*:ModelConformance.*/hip0_*"
FILTERS = {
    "gfx942": (
        f"{LINEAR}:{ROWS}:{QUANTIZERS}:{CONV}:{MODEL}:{GENERAL}:"
        f"Matmul*/hip0_default_*:AttentionConformance.*/hip0_default_bf16-{LONG}"
    ),
    **dict.fromkeys(
        ["gfx90a", "gfx950", "gfx1100", "gfx1201"],
        ":".join([LINEAR_SAMPLE, *(f"{tests}/hip0_default_*" for tests in SAMPLE)]),
    ),
}


def rocm_for_gfx950(folder):
    """This ROCm is older than gfx950. Stand-ins give the library its name and a compiler for it."""
    (folder / "lib").mkdir()
    real = simulator.ROCM / "lib"
    simulator.clang(
        *("-shared", "-fPIC", simulator.HERE / "hip_naming_gfx950.cpp", "-Wl,--no-as-needed"),
        *(real / "libamdhip64.so.6", f"-Wl,-rpath,{real}", "-o", folder / "lib/libamdhip64.so.7"),
    )
    compiler = simulator.BUILD / "tests/sim/libsim_clang_as_hiprtc.so"
    (folder / "lib/libhiprtc.so.7").symlink_to(compiler)
    return folder


def suite_for(gpu, folder):
    """The command that runs the C++ tests, with a compiler for that GPU."""
    tests = simulator.BUILD / "tests/tilewright_tests"
    return ["env", f"ROCM_PATH={rocm_for_gfx950(folder)}", tests] if gpu == "gfx950" else [tests]


def count_passes(options, command, seconds=300):
    """Runs C++ tests under --check, where none may fail or get a report."""
    result = simulator.simulate(
        *options, "--check", "--", *command, "--gtest_brief=1", seconds=seconds
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout + result.stderr
    return int(re.search(r"PASSED  \] (\d+) test", result.stdout)[1])


@pytest.mark.parametrize("gpu", FILTERS)
def test_conformance(gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))
    command = [*suite_for(gpu, tmp_path), f"--gtest_filter={FILTERS[gpu]}"]
    options = simulator.choosing(gpu)

    # A process compiles on one core.
    def run(shard):
        shards = ["env", "GTEST_TOTAL_SHARDS=2", f"GTEST_SHARD_INDEX={shard}"]
        return count_passes(options, [*shards, *command])

    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(run, range(2))) >= 20
