"""Times attention beside PyTorch's, and checks both on a sample against fp64."""

import argparse
import fnmatch
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel

import tilewright as tw
from timing import Timer, event_timer, graph_timer, host_timer, medians


class Row(NamedTuple):
    batch: int
    heads: int
    tokens: int
    head_size: int
    causal: bool = False
    passes: str = "forward"  # or "backward", or "both"
    peer: str = "cudnn"
    queries: int | None = None  # if they are fewer than the tokens
    key_heads: int | None = None
    cached: bool = False  # the number of keys is given in device memory, as key_lengths
    kept: float | None = None  # the share of blocks that a block mask keeps
    precision: Any = None
    kernel: str | None = None


LONG = Row(2, 16, 8192, 128)
SHORT = Row(16, 12, 1024, 64, causal=True)
SPARSE = Row(1, 12, 32768, 128, kept=0.2, peer="flex")
DECODE = Row(1, 32, 32768, 128, queries=1, key_heads=8)
SMALL = Row(1, 8, 2048, 64, causal=True, peer="default")
ROWS = {
    "cuda": {
        "full": LONG,
        "causal": LONG._replace(causal=True),
        "full-backward": LONG._replace(passes="backward"),
        "causal-backward": LONG._replace(causal=True, passes="backward"),
        "full-portable": LONG._replace(kernel="portable", peer="flash"),
        "causal-portable": LONG._replace(causal=True, kernel="portable", peer="flash"),
        "short": SHORT,
        "short-backward": SHORT._replace(passes="backward"),
        "video-8bit": Row(1, 12, 32760, 128, precision="8bit"),
        "image-8bit": Row(1, 24, 4352, 128, precision="8bit"),
        "causal-8bit": LONG._replace(causal=True, precision="8bit"),
        "sparse": SPARSE,
        "sparse-8bit": SPARSE._replace(precision="8bit"),
        "decode": DECODE,
        **{f"cache-{n}": DECODE._replace(tokens=n, cached=True) for n in (128, 2048, 32768)},
    },
    "cpu": {"causal": SMALL, "causal-both": SMALL._replace(passes="both")},
}
BACKENDS = {
    "cudnn": [SDPBackend.CUDNN_ATTENTION],
    "flash": [SDPBackend.FLASH_ATTENTION],
    "default": [SDPBackend.FLASH_ATTENTION, SDPBackend.MATH],
}
PRODUCTS = {"forward": 2, "backward": 5, "both": 7}  # the size of q @ k.T
# A timed run on a GPU repeats a small problem up to about this many operations.
RUN_OPERATIONS = 5e11
MAX_CALLS = 16
BLOCK = 128
SAMPLED_QUERIES = 128
MAX_ERROR_RATIO = 1.5
MAX_8BIT_ERROR = 3.9e-2  # SageAttention2's on normal inputs
MAX_ERROR = 2**-7  # whatever the peer's is: two roundings to bf16 at their worst

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
Problem = tuple[Tensor, ...]  # q, k, v, and the gradient of the result


def operations(row: Row) -> float:
    queries = row.batch * row.heads * (row.queries or row.tokens)
    keys = kept_blocks(row) * BLOCK if row.kept else row.tokens / 2 if row.causal else row.tokens
    return 2 * PRODUCTS[row.passes] * queries * keys * row.head_size


def kept_blocks(row: Row) -> int:
    """In each row of blocks."""
    return round((row.kept or 1) * row.tokens / BLOCK)


def make_problems(row: Row, device: str) -> list[Problem]:
    """The calls of one timed run. On a GPU, each problem has left the cache by its next turn."""
    q_shape = (row.batch, row.heads, row.queries or row.tokens, row.head_size)
    k_shape = (row.batch, row.key_heads or row.heads, row.tokens, row.head_size)

    def make() -> Problem:
        random = partial(torch.randn, dtype=torch.bfloat16, device=device)
        operand = partial(random, requires_grad=row.passes != "forward")
        return operand(q_shape), operand(k_shape), operand(k_shape), random(q_shape)

    if device == "cpu":
        return [make()]
    size = 2 * (math.prod(q_shape) + 2 * math.prod(k_shape))
    count = math.ceil(3 * tw.devices()[1].cache_bytes / size)
    calls = min(MAX_CALLS, RUN_OPERATIONS / operations(row))
    return [make() for _ in range(count)] * math.ceil(calls / count)


def make_block_mask(row: Row, device: str) -> Tensor | None:
    """Each row of blocks keeps the same number of them, at random places."""
    if row.kept is None:
        return None
    blocks = row.tokens // BLOCK
    ranks = torch.rand(1, row.heads, blocks, blocks, device=device).argsort()
    return ranks < kept_blocks(row)


def make_peer(row: Row, blocks: Tensor | None) -> Attend:
    if blocks is not None:
        counts = blocks.sum(-1, dtype=torch.int32)
        places = blocks.int().argsort(descending=True, stable=True).int()
        # Passed as whole blocks, on which FlexAttention evaluates no mask.
        mask = flex_attention.BlockMask.from_kv_blocks(
            torch.zeros_like(counts), torch.zeros_like(places), counts, places, BLOCK_SIZE=BLOCK
        )
        compiled: Any = torch.compile(flex_attention.flex_attention)
        return partial(compiled, block_mask=mask)

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(BACKENDS[row.peer]):
            return functional.scaled_dot_product_attention(
                q, k, v, is_causal=row.causal, enable_gqa=row.key_heads is not None
            )

    return attend


def make_timer(row: Row, attend: Attend, problems: list[Problem], results: list[Tensor]) -> Timer:
    """The timed runs leave in `results` the last problem's result, or its gradients."""
    recorded = [attend(*problem[:3]) for problem in problems] if row.passes == "backward" else []

    def run() -> None:
        for index, (q, k, v, d_out) in enumerate(problems):
            out = recorded[index] if recorded else attend(q, k, v)
            if row.passes == "forward":
                results[:] = [out]
            else:
                results[:] = torch.autograd.grad(out, (q, k, v), d_out, retain_graph=True)

    if problems[0][0].is_cpu:
        return host_timer(run)
    return graph_timer(run) if row.passes == "forward" else event_timer(run)


def errors(
    row: Row, problem: Problem, blocks: Tensor | None, contenders: Sequence[list[Tensor]]
) -> list[float]:
    """The worst relative error of each list of results, on the last head of the last sequence.

    A forward pass is checked on a sample of the queries, the first and last among them.
    """
    q, k, v, d_out = (tensor[-1, -1].detach().double().requires_grad_() for tensor in problem)
    rows = torch.arange(len(q), device=q.device)
    if row.passes == "forward":
        rows = torch.linspace(0, len(q) - 1, SAMPLED_QUERIES, device=q.device).round().long()
    keys = torch.arange(len(k), device=q.device)
    scores = q[rows] @ k.T / math.sqrt(row.head_size)
    if row.causal:
        scores = scores.masked_fill(keys > rows[:, None], -math.inf)
    if blocks is not None:
        scores = scores.masked_fill(~blocks[0, -1][rows // BLOCK][:, keys // BLOCK], -math.inf)
    out = scores.softmax(-1) @ v
    exact = [out] if row.passes == "forward" else torch.autograd.grad(out, (q, k, v), d_out)

    def error(result: Tensor, truth: Tensor) -> Tensor:
        return torch.div((result[-1, -1, rows] - truth).norm(), truth.norm()).detach()

    return [float(torch.stack(list(map(error, results, exact))).max()) for results in contenders]


def measure(name: str, row: Row, device: str, with_flex: bool) -> bool:
    """Prints a row of the table; returns whether our result was right."""
    problems = make_problems(row, device)
    blocks = make_block_mask(row, device)
    options = {"block_mask": blocks, "precision": row.precision, "kernel": row.kernel}
    if row.cached:
        options["key_lengths"] = torch.full([row.batch], row.tokens, dtype=torch.int32).to(device)
    functions: list[Attend] = [partial(tw.attention, causal=row.causal, **options)]
    if row.peer != "flex" or with_flex:
        functions.append(make_peer(row, blocks))

    results: list[list[Tensor]] = [[] for _ in functions]
    timers = [
        make_timer(row, f, problems, each) for f, each in zip(functions, results, strict=True)
    ]
    for results_of_one in results:
        for result in results_of_one:
            result.zero_()  # what is checked is then what the timed runs wrote
    # A peer that did not run has NaN for its figures.
    ours, theirs, *_ = [seconds / len(problems) for seconds in medians(timers)] + [math.nan]
    our_error, their_error, *_ = [*errors(row, problems[-1], blocks, results), math.nan]

    limit = min(MAX_ERROR, MAX_ERROR_RATIO * their_error) if len(functions) > 1 else MAX_ERROR
    is_right = our_error <= (MAX_8BIT_ERROR if row.precision else limit)
    teraflop = operations(row) / 1e12
    print(
        f"{name:17}{ours * 1e6:10.1f}{theirs * 1e6:10.1f}{teraflop / ours:9.3f}"
        f"{teraflop / theirs:9.3f}{theirs / ours:9.2f}{our_error:9.1e}{their_error:9.1e}"
        f"  {row.peer:8}{tw.last_kernel()}{'' if is_right else '  WRONG'}",
        flush=True,
    )
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = "; ".join(f"{device}: {', '.join(rows)}" for device, rows in ROWS.items())
    parser.add_argument("rows", nargs="*", default=["*"], help=f"names or patterns. {names}")
    parser.add_argument("--device", choices=ROWS, default="cuda" if tw.devices()[1:] else "cpu")
    parser.add_argument("--flex", action="store_true", help="also compile and time FlexAttention")
    parser.add_argument("--kernel", help="forces a kernel family, or a kernel by its name")
    options = parser.parse_args()
    rows = ROWS[options.device]
    if unknown := [pattern for pattern in options.rows if not fnmatch.filter(rows, pattern)]:
        parser.error(f"no row on {options.device} matches {unknown[0]!r}")

    print(
        f"{'bf16':17}{'ours us':>10}{'peer us':>10}{'TFLOP/s':>9}{'peer':>9}{'speed-up':>9}"
        f"{'error':>9}{'peer':>9}  {'peer':8}kernel"
    )
    torch.autograd.set_multithreading_enabled(False)  # last_kernel() is this thread's
    outcomes = []
    for name, row in rows.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in options.rows):
            torch.manual_seed(0)
            forced = row._replace(kernel=options.kernel or row.kernel)
            try:
                outcomes.append(measure(name, forced, options.device, options.flex))
            except (RuntimeError, ValueError) as error:  # the other rows may still run
                print(f"{name:17}FAILED: {error}", flush=True)
                outcomes.append(False)
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
