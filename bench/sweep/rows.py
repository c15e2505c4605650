"""How the cases of the norms, softmax, the gate and RoPE are drawn."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

import tilewright as tw
from sweep.case import Case, Draw, type_name, words


def row_case(
    draw: Draw,
    name: str,
    ours: Callable[..., Tensor],
    peer: Callable[..., Tensor],
    matrices: int = 1,
    vectors: int = 0,
) -> Case:
    dtype = draw.float_type()
    rows, columns = draw.matrix_shape(1 << 17 if name == "softmax" else 16384)
    shapes = matrices * [(rows, columns)] + vectors * [(columns,)]
    label = words(rows, columns, "--dtype", type_name(dtype))
    return Case(
        label,
        lambda: [draw.tensor(dtype, *shape) for shape in shapes],
        ours,
        peer,
        command=[name, *label.split()],
    )


def rms_norm(draw: Draw) -> Case:
    def peer(x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, 1e-6)

    return row_case(draw, "rms_norm", tw.rms_norm, peer, vectors=1)


def layer_norm(draw: Draw) -> Case:
    def peer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(x, weight.shape, weight, bias)

    return row_case(draw, "layer_norm", tw.layer_norm, peer, vectors=2)


def softmax(draw: Draw) -> Case:
    return row_case(draw, "softmax", tw.softmax, lambda x: x.softmax(-1))


def swiglu(draw: Draw) -> Case:
    return row_case(
        draw, "gate", tw.swiglu, lambda gate, up: functional.silu(gate) * up, matrices=2
    )


def rope(draw: Draw) -> Case:
    dtype = draw.float_type()
    size = draw.choices([64, 128, 80, 256], [6, 8, 1, 1])[0]
    group = draw.choice([1, 4, 7])
    batch, key_heads, tokens = draw.until(
        lambda b, h, s: b * h * (group + 1) * s * size < draw.on(2e7, 2e8),
        lambda: (draw.size(1, 64), draw.size(1, 32 // group), draw.size(1, 32768)),
    )
    is_interleaved = draw.chance(0.3)

    def operands() -> list[Tensor]:
        q, k = (draw.tensor(dtype, batch, tokens, n * key_heads, size) for n in (group, 1))
        angles = 4 * draw.tensor(dtype, tokens, size // 2)
        return [q.transpose(1, 2), k.transpose(1, 2), angles.cos(), angles.sin()]

    def turn(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        axis, pairs = (-1, (-1, 2)) if is_interleaved else (-2, (2, -1))
        a, b = x.unflatten(-1, pairs).unbind(axis)
        return torch.stack([a * cos - b * sin, b * cos + a * sin], axis).flatten(-2)

    return Case(
        words(
            *(batch, key_heads * group, tokens, size, "--key-heads", key_heads),
            *("--dtype", type_name(dtype), is_interleaved and "--interleaved"),
        ),
        operands,
        lambda q, k, cos, sin: tw.rope(q, k, cos=cos, sin=sin, interleaved=is_interleaved),
        lambda q, k, *angles: (turn(q, *angles), turn(k, *angles)),
        constants=2,
    )
