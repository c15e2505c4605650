"""A block of the Wan 1.3B video model on tf_kernel: FP8 layers and 8-bit attention.

Its weights are random. It is checked against the same block in PyTorch's own ops.
"""

import argparse
import sys
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

import tf_kernel

WIDTH, HEADS, HIDDEN, TEXT_TOKENS = 1536, 12, 8960, 512
HEAD_SIZE = WIDTH // HEADS
MOST_ERROR = 0.04 * 4**0.5  # a branch has up to four 8-bit steps in a row, each off by 0.04


def quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    coded = torch.empty_like(x, dtype=torch.float8_e4m3fn)
    scales = x.new_empty(len(x), 1, dtype=torch.float32)
    tf_kernel.tf_per_token_quant_fp8(x, coded, scales)
    return coded, scales


class Kernels:
    """The block's ops, from tf_kernel."""

    def __init__(self) -> None:
        self.weights: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def linear(self, layer: nn.Linear, x: Tensor) -> Tensor:
        if layer not in self.weights:
            self.weights[layer] = quantize(layer.weight)
        (rows, row_scales), (weights, scales) = quantize(x), self.weights[layer]
        return tf_kernel.fp8_scaled_mm(rows, weights.T, row_scales, scales, x.dtype, layer.bias)

    def norm(self, x: Tensor, weight: Tensor) -> Tensor:
        return tf_kernel.rmsnorm(x, weight)

    def turn(self, q: Tensor, k: Tensor, table: Tensor) -> None:
        positions = torch.arange(len(q), device=q.device)
        tf_kernel.apply_rope_with_cos_sin_cache_inplace(positions, q, k, HEAD_SIZE, table, False)

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        out: Tensor = tf_kernel.sageattn(q, k, v, tensor_layout="NHD")
        return out


class Plain(Kernels):
    """The same, from PyTorch."""

    def linear(self, layer: nn.Linear, x: Tensor) -> Tensor:
        return functional.linear(x, layer.weight, layer.bias)

    def norm(self, x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, [WIDTH], weight, 1e-6)

    def turn(self, q: Tensor, k: Tensor, table: Tensor) -> None:
        turns = torch.complex(*table[:, None].chunk(2, -1))
        for x in (q, k):
            pairs = torch.view_as_complex(x.float().view(len(x), HEADS, -1, 2))
            x.copy_(torch.view_as_real(pairs * turns).flatten(1))

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        return functional.scaled_dot_product_attention(q, k, v).transpose(1, 2)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.norms = nn.Parameter(torch.ones(2, WIDTH))

    def forward(self, ops: Kernels, x: Tensor, source: Tensor, table: Tensor | None) -> Tensor:
        q = ops.norm(ops.linear(self.q, x), self.norms[0])
        k = ops.norm(ops.linear(self.k, source), self.norms[1])
        if table is not None:
            ops.turn(q, k, table)
        heads = (each.view(1, -1, HEADS, HEAD_SIZE) for each in (q, k, ops.linear(self.v, source)))
        return ops.linear(self.out, ops.attend(*heads).reshape(-1, WIDTH))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.video, self.text = Attention(), Attention()
        self.up, self.down = nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)
        self.modulation = nn.Parameter(torch.randn(2, 3, WIDTH) / 2)

    def forward(self, ops: Kernels, x: Tensor, text: Tensor, table: Tensor) -> Tensor:
        def modulated(index: int, branch: Callable[[Tensor], Tensor]) -> Tensor:
            shift, scale, gate = self.modulation[index]
            result: Tensor = gate * branch(functional.layer_norm(x, [WIDTH]) * (1 + scale) + shift)
            return result

        def feed_forward(y: Tensor) -> Tensor:
            return ops.linear(
                self.down, functional.gelu(ops.linear(self.up, y), approximate="tanh")
            )

        x = x + modulated(0, lambda y: self.video(ops, y, y, table))
        x = x + self.text(ops, functional.layer_norm(x, [WIDTH]), text, None)
        return torch.add(x, modulated(1, feed_forward))


def rope_table(grid: list[int]) -> Tensor:
    """Cosines, then sines, for each token. A head is split among frames, rows and columns."""
    places = torch.cartesian_prod(*map(torch.arange, grid)).T
    rates = (1e4 ** -(torch.arange(0, size, 2) / size) for size in (44, 42, 42))
    angles = torch.cat(list(map(torch.outer, places, rates)), 1)
    return torch.cat([angles.cos(), angles.sin()], 1)


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--grid", type=int, nargs=3, default=[2, 6, 10], help="21 30 52 is 480p")
    options = parser.parse_args()
    torch.manual_seed(0)
    with torch.device(options.device):
        block, table = Block().bfloat16(), rope_table(options.grid)
        x, text = (torch.randn(rows, WIDTH).bfloat16() for rows in (len(table), TEXT_TOKENS))
    found, expected = (block(ops, x, text, table).float() - x for ops in (Kernels(), Plain()))
    error = ((found - expected).norm() / expected.norm()).item()
    print(f"{len(x)} tokens on {options.device}: what the block adds is off by {error:.3f}")
    return 0 if error < MOST_ERROR else 1


if __name__ == "__main__":
    sys.exit(main())
