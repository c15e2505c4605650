"""`tilewright tune` on the CPU. tests/sim/test_rebuild.py has the assembly loop."""

import csv
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from command import COMMAND, run

CONFIG = """\
GlobalParameters: {{DataInitTypeAlpha: 1, DataInitTypeBeta: 0}}
LibraryClient:
BenchmarkProblems:
  - - OperationType: GEMM
      DataType: s
      TransposeA: False
      TransposeB: False
      Batched: True
      {type}
    - ForkParameters:
        - DepthU: [32, 64]
        - LdsPadA: [0, 4]
      CustomKernels: [Mine]
      BenchmarkFinalParameters:
        - ProblemSizes:
            - {sizes}
        {final}
"""
SAMPLE = [
    "amaxd/8r_amaxd",
    "exception/f16_cf32_nan_gfx11",
    "gemm/fp32_scalealphavec",
    "gemm/fp8bf8ss",
    "gradient/fp16_gradient_bias",
    "groupedgemm/grouped_gemm",
    "gsu/f32_gsu",
    "sparse/spmm_gsuc",
]
PLAIN = "a=f32:rows b=f32:rows out=f32:rows"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def config(type="", sizes="Exact: [96, 48, 1, 64]", final="", name="config.yaml"):
    Path(name).write_text(CONFIG.format(type=type, sizes=sizes, final=final))
    return name


def tune(*arguments, status=0):
    return run("tune", *arguments, "--device", "cpu", status=status)


def checked(*arguments):
    """The problems that pass --check-only."""
    return [line[7:] for line in tune(*arguments, "--check-only").splitlines()[:-1]]


def timings():
    with Path("out/timings.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def bench(*arguments, **environment):
    command = [COMMAND, "bench", "matmul", *arguments, "--dtype", "f32", "--device=cpu", "--json"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def served(*arguments, tuned):
    [result] = json.loads(bench(*arguments, TILEWRIGHT_TUNED=tuned).stdout)
    assert result["passed"]
    return result["kernel"]


def store(name, kernel, kind=PLAIN):
    device = json.loads(run("info", "--json"))["devices"][0]["name"]
    Path(name).write_text(
        f"tilewright-picks 1\n{device}\tm=48 n=96 k=64 batch=1 {kind}\t{kernel}\n"
    )
    return name


@pytest.mark.parametrize("name", SAMPLE)
def test_configs_of_tensilelite_pass(name):
    path = Path(os.environ.get("TILEWRIGHT_TEST_DATA", ""), f"tensile/{name}.yaml")
    if not path.exists():
        pytest.skip(f"TILEWRIGHT_TEST_DATA has no tensile/{name}.yaml")
    assert checked(path)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ("Exact: [5, 6, 2, 7]", ["M=5 N=6 K=7 batch=2"]),
        ("Exact: [5, 6, 1, 7, 8, 9, 10, 11]", ["A=f32:ld10 B=f32:ld11 D=f32:ld8"]),
        ("Exact: {sizes: [5, 6, 2, 7], stridesA: [1, 9, 0]}", ["A=f32:ld9:shared"]),
        (
            "Range: [[4, 8], [1, 2, 3], [1], 0]",
            ["M=4 N=1 K=4", "M=8 N=1 K=8", "M=4 N=3", "M=8 N=3"],
        ),
        ("Range: [[1, 1, 2, 10], [3], [1]]", ["M=1 N=3 K=1", "M=2 ", "M=5 ", "M=10 N=3 K=10"]),
        ("Exact: [5, 6, 1, 7]\n            - MinStride: [16, 0, 0, 0]", ["D=f32:ld16"]),
        ("Exact: [5, 6, 1, 7]\n        - ProblemSizes: [Exact: [8, 6, 1, 7]]", ["M=5", "M=8"]),
        ("Exact: [0, 6, 1, 0]", ["M=0 N=6 K=0"]),
    ],
)
def test_sizes(sizes, expected):
    for label, part in zip(checked(config(sizes=sizes)), expected, strict=True):
        assert part in label


@pytest.mark.parametrize(
    ("key", "word"),
    [
        ("DataType: H", "A=f16 B=f16"),  # of two equal keys the last wins
        ("transposea: TRUE", "TN "),
        ("StridedBatched: False", "listed"),
        ("<<: {UseBias: 1, DataType: H}", "A=f32 B=f32 D=f32 bias=f32:M"),
        ("SwizzleTensorA: True", "A=f32:swizzled"),
        ("DataType: F8F6\n      DestDataType: S", "A=e4m3 B=e2m3"),
        ("DataType: H\n      DataTypeA: S", "A=f16 B=f16"),
        ("DataType: H\n      Gradient: True\n      UseBias: 1", "bias=f16:M gradient:d"),
        ("UseBias: 2", "bias=f32:N"),
        ("UseScaleAB: Vector", "A=f32:scale_M B=f32:scale_N"),
        ("MXBlockA: 32\n      MXBlockB: 32\n      DataType: F4\n      DestDataType: S", "e8m0_per"),
    ],
)
def test_keys_that_change_the_problem(key, word):
    [label] = checked(config(key, sizes="Exact: [24, 20, 3, 64]"))
    assert word in label


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"type": "DataType: Q"}, 'config.yaml:9: DataType is "Q"; expected'),
        ({"type": "Novelty: True"}, 'config.yaml:9: Novelty is "True"; the library'),
        ({"type": "MXBlockA: 48"}, "blocks are powers of two"),
        ({"final": "\n---\nMore: 1"}, "a further document"),
        ({"sizes": "Exact: {sizes: [1, 1, 1, 1], strideB: [1]}"}, "strideB is a list"),
        ({"type": "UseE: [1"}, "this is not YAML"),
        ({"type": "UseE: &a [*a]"}, "over the limit"),
        ({"sizes": "Exact: [1, 2]"}, "config.yaml:16: Exact is a list of 2; expected"),
        ({"sizes": "Range: [[1, 9999], [1, 9999], [1], [1]]"}, "at most 100,000 sizes"),
        ({"sizes": "Exact: [2000000000, 2000000000, 1, 8]"}, "of memory"),
    ],
)
def test_a_bad_config_is_named(parts, message):
    assert message in tune(config(**parts), "--check-only", status=1)


def test_groups_that_differ_only_in_n_share_a_call():
    sizes = "\n            - ".join(f"Exact: [{size}, 1, 16]" for size in ("8, 3", "9, 4", "8, 5"))
    joined, alone = checked(config("GroupedGemm: True\n      UseBias: 1", sizes))
    assert "M=8 N=8" in joined
    assert "group_ends=3,8" in joined
    assert "M=9 N=4" in alone


def test_a_complex_problem_is_tuned_for_the_library_s_real_products():
    tune(config("DataType: C\n      ComplexConjugateA: True"), "out")
    parts = "a=f32:strided:unaligned b=f32:strided:unaligned out=f32:strided:unaligned"
    picks = Path("out/picks.txt").read_text()
    assert f"{parts}\t" in picks
    assert f"{parts} c=f32:strided\t" in picks


def test_a_refused_size_leaves_the_others():
    name = config("Sparse: 1", sizes="Range: [[8], [8], [1], [32, 2, 36]]")
    done = subprocess.run([COMMAND, "tune", name, "--check-only"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("ok ")) == (1, 2)
    assert "config.yaml:16: Range" in done.stderr


def test_picks_with_no_journal_are_not_overwritten():
    Path("out").mkdir()
    picks = Path(store("out/picks.txt", "portable basic tiled")).read_text()
    assert "no journal" in tune(config(), "out", status=1)
    assert Path("out/picks.txt").read_text() == picks


def test_a_file_from_windows_reads_the_same():
    text = Path(config()).read_bytes()
    Path("windows.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert checked("windows.yaml") == checked("config.yaml")


def test_the_winner_is_served_and_reported():
    name = config(name='=<b>"odd".yaml')
    done = subprocess.run([COMMAND, "tune", name, "out", "--device=cpu"], capture_output=True)
    assert done.returncode == 0
    assert b"no meaning here: CustomKernels, LdsPadA, LibraryClient\n" in done.stderr
    [winner] = [row for row in timings() if row["winner"] == "1"]
    assert winner["origin"] == f"'{name}:15"
    assert (
        f"m=48 n=96 k=64 batch=1 {PLAIN}\t{winner['kernel']}" in Path("out/picks.txt").read_text()
    )
    assert served("48", "96", "64", tuned="out") == winner["kernel"]
    report = Path("out/report.html").read_text()
    assert winner["kernel"] in report
    assert '<b>"odd' not in report


def test_a_pick_serves_its_own_kind_and_nearby_sizes():
    pick = "portable basic stream"
    tuned = store("first", "portable basic tiled") + ":" + store("second", pick)
    assert served("48", "96", "64", tuned=tuned) == pick
    assert served("50", "88", "72", tuned=tuned) == pick
    assert served("200", "96", "64", tuned=tuned) != pick
    assert served("48", "96", "64", "--bias", tuned=tuned) != pick
    assert served("48", "96", "64", "--transpose-b", tuned=tuned) != pick


def test_a_pick_that_cannot_run_is_reported_once_and_passed_over():
    done = bench("48", "96", "64", TILEWRIGHT_TUNED=store("picks", "neon basic tiled"))
    assert (done.returncode, done.stderr.count("is not used")) == (0, 1)


def test_bad_picks_are_an_error():
    Path("newer").write_text("tilewright-picks 2\n")
    assert 'expected "tilewright-picks 1"' in bench("8", "8", "8", TILEWRIGHT_TUNED="newer").stderr
    assert "cannot read" in bench("8", "8", "8", TILEWRIGHT_TUNED="missing").stderr


def test_tuning_our_own_log():
    Path("log").write_text(
        "other output\n" + bench("3", "96", "64", "--bias", TILEWRIGHT_LOG="1").stderr
    )
    assert "1 of 1 problems tuned" in tune("--from-log", "log", "out")
    assert f"m=3 n=96 k=64 batch=1 {PLAIN} bias=f32:row\t" in Path("out/picks.txt").read_text()


def test_lines_of_hipblaslt_bench():
    line = "./hipblaslt-bench --api_method c -m 24 -n 8 -k 16 --transA T -r bf16_r --alpha -1.0"
    Path("log").write_text(f"{line} --bias_vector --activation_type relu\r\n" * 2)
    assert checked("--from-log", "log") == [
        "TN M=24 N=8 K=16 batch=1 A=bf16 B=bf16 D=bf16 alpha=-1 bias=bf16:M relu"
    ]
    Path("log").write_text(
        f"# {line}\nhipblaslt-bench \\\n -m 8 -n 8 -k 8 --amaxD \\\r\n"
        " --transA T --bias_vector false --alpha -.5 # a remark\n"
    )
    assert checked("--from-log", "log") == [
        "TN M=8 N=8 K=8 batch=1 A=f16 B=f16 D=f16 alpha=-0.5 amax"
    ]
    Path("log").write_text(f"\n{line} --amaxScaleA\n")
    assert "log:2: --amaxscalea" in tune("--from-log", "log", "--check-only", status=1)


def test_a_killed_run_resumes():
    name = config(sizes="Range: [[64, 8, 104], [64], [1], [64]]")
    journal = Path("out/journal.txt")
    with subprocess.Popen([COMMAND, "tune", name, "out", "--device=cpu"]) as process:
        while process.poll() is None and not (journal.exists() and "winner" in journal.read_text()):
            time.sleep(0.01)
        process.kill()
    before = journal.read_text().rpartition("\n")[0]
    journal.write_text(before + "\nattempt\tcut sh")
    assert "6 of 6 problems tuned" in tune(name, "out")
    assert journal.read_text().startswith(before)
    assert journal.read_text().count("\nwinner\t") == 6
    assert "cut sh" not in journal.read_text()


def test_a_wrong_candidate_never_wins(monkeypatch):
    spoiler = COMMAND.parents[1] / "tests/cli/libtw_wrong_erfc.so"
    if not spoiler.exists():
        pytest.skip("needs the build's own tests")
    monkeypatch.setenv("LD_PRELOAD", str(spoiler))
    line = f"tilewright: matmul device=cpu m=48 n=96 k=64 batch=1 {PLAIN} activation=gelu -> any\n"
    Path("log").write_text(line)
    assert ": wrong: out[" in tune("--from-log", "log", "out", status=1)
    assert {row["outcome"] for row in timings()} == {"wrong", "refused"}
    assert Path("out/picks.txt").read_text() == "tilewright-picks 1\n"
    assert "out[" in tune("--from-log", "log", "--check-only", status=1)
