"""Matmul, softmax and attention kernels in Triton, compiled with no GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def matmul(a, b, out, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, k, DEPTH):
        steps = first + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + steps[None, :], (rows < m) & (steps[None, :] < k), 0)
        right = tl.load(b + steps[:, None] * n + columns, (steps[:, None] < k) & (columns < n), 0)
        sums = tl.dot(left, right, sums)
    tl.store(out + rows * n + columns, sums.to(tl.float16), (rows < m) & (columns < n))


@triton.jit
def softmax(x, out, width, TILE: tl.constexpr):
    columns = tl.arange(0, TILE)
    places = tl.program_id(0) * width + columns
    row = tl.load(x + places, columns < width, -float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(out + places, weights / tl.sum(weights), columns < width)


@triton.jit
def attention(q, k, v, out, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    features = tl.arange(0, DEPTH)
    queries = tl.load(q + rows[:, None] * DEPTH + features[None, :])
    most = tl.full((TILE,), -float("inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    sums = tl.zeros((TILE, DEPTH), tl.float32)
    for first in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        keys = first + tl.arange(0, TILE)
        scores = tl.dot(queries, tl.load(k + keys[None, :] * DEPTH + features[:, None]))
        scores = tl.where(keys[None, :] <= rows[:, None], scores * DEPTH**-0.5, -float("inf"))
        new_most = tl.maximum(most, tl.max(scores, 1))
        weights = tl.exp(scores - new_most[:, None])
        fading = tl.exp(most - new_most)
        values = tl.load(v + keys[:, None] * DEPTH + features[None, :])
        sums = tl.dot(weights.to(tl.float16), values, sums * fading[:, None])
        total = total * fading + tl.sum(weights, 1)
        most = new_most
    tl.store(out + rows[:, None] * DEPTH + features[None, :], sums / total[:, None])


@triton.jit
def load_packed(codes, FORMAT: tl.constexpr, BY_K: tl.constexpr):
    """64 rows with 128 of K. Two 4-bit values share a byte, along K or else down a column."""
    if FORMAT == "e2m1" and not BY_K:
        places = tl.arange(0, 32)[:, None] + 32 * tl.arange(0, 128)[None, :]
    else:
        width: tl.constexpr = 64 if FORMAT == "e2m1" else 128
        places = width * tl.arange(0, 64)[:, None] + tl.arange(0, width)[None, :]
    return tl.load(codes + places)


@triton.jit
def scaled_matmul(
    a, a_scales, b, b_scales, out, A: tl.constexpr, B: tl.constexpr, BY_K: tl.constexpr
):
    rows = tl.arange(0, 64)
    blocks = 4 * rows[:, None] + tl.arange(0, 4)[None, :]
    left, right = load_packed(a, A, BY_K), load_packed(b, B, True).T
    sums = tl.dot_scaled(
        left, tl.load(a_scales + blocks), A, right, tl.load(b_scales + blocks), B, lhs_k_pack=BY_K
    )
    tl.store(out + 64 * rows[:, None] + rows[None, :], sums)


def build(kernel, gpu, path, pointers, options=None, **constants):
    """Writes the code object, and gives its threads and its bytes of LDS.

    The first arguments are pointers to these types, and the rest multiples of 16.
    """
    names = [name for name in kernel.arg_names if name not in constants]
    signature = dict.fromkeys(names, "i32")
    signature |= {name: f"*{kind}" for name, kind in zip(names, pointers, strict=False)}
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(len(names))}
    signature |= dict.fromkeys(constants, "constexpr")
    target = GPUTarget("hip", gpu, 64 if gpu.startswith("gfx9") else 32)
    compiled = triton.compile(
        triton.compiler.ASTSource(kernel, signature, constants, aligned), target, options
    )
    path.write_bytes(compiled.asm["hsaco"])
    return compiled.metadata.num_warps * target.warp_size, compiled.metadata.shared
