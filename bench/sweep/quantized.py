"""How the cases of the quantisers, and of linear layers on quantised weights, are drawn."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import tilewright as tw
from quantize_rows import as_a_whole, by_groups, values_of
from random_model import random_matrix
from sweep.case import Case, Draw, Op, type_name, words

aten = torch.ops.aten

# By the command's options: those of quantize_rows, and the same in PyTorch.
FORMATS: dict[str, tuple[dict[str, Any], Op]] = {
    "--to e4m3": ({}, by_groups),
    "--to i8": ({"dtype": "int8"}, partial(by_groups, dtype=torch.int8)),
    "--group 128": ({"group": 128}, partial(by_groups, group=128)),
    "--group 32 --scales e8m0": ({"dtype": "mxfp8"}, partial(by_groups, group=32, is_mx=True)),
    "--tensor-scale computed": ({"group": "tensor"}, as_a_whole),
}


def quantize(draw: Draw) -> Case:
    dtype = draw.float_type()
    name = draw.choices(["quantize", "gate_quantize", "rms_norm_quantize"], [2, 1, 1])[0]
    flags = draw.choice(list(FORMATS))
    options, rounded = FORMATS[flags]
    rows, columns = draw.matrix_shape(step=128 if "--group" in flags else 1)
    shapes = [(rows, columns), (rows, columns) if name == "gate_quantize" else (columns,)]

    def source(x: Tensor, other: Tensor) -> Tensor:
        if name == "rms_norm_quantize":
            return functional.rms_norm(x, other.shape, other.to(x.dtype), 1e-6)
        return functional.silu(x) * other if name == "gate_quantize" else x

    def ours(x: Any, other: Any) -> Any:
        if name == "rms_norm_quantize":
            return tw.quantize_rows(x, norm=tw.FusedNorm("rms", other), **options)
        if name == "gate_quantize":
            return tw.quantize_rows(x, activation="silu", up=other, **options)
        return tw.quantize_rows(x, **options)

    label = words(name, rows, columns, "--dtype", type_name(dtype), flags)
    return Case(
        label.removeprefix("quantize "),
        lambda: [draw.tensor(dtype, *shape) for shape in shapes],
        ours,
        lambda x, other: rounded(source(x.float(), other)),
        exact=source,
        values=values_of,
        has_gradient=False,
        command=label.split(),
    )


def pack_for_pytorch(matrix: tw.GGUFTensor, device: str) -> list[Tensor]:
    """Q4_0 as PyTorch's 4-bit product takes it: the codes, and each block's scale and offset."""
    blocks = torch.tensor(matrix.data, device=device).view(matrix.shape[0], -1, 18)
    scales = blocks[..., :2].contiguous().view(torch.float16).bfloat16().transpose(0, 1)
    codes = torch.cat([blocks[..., 2:] & 15, blocks[..., 2:] >> 4], -1).flatten(1)
    if device == "cpu":
        packed = aten._convert_weight_to_int4pack_for_cpu(codes.int(), 8)
    else:
        packed = aten._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
    return [packed, torch.cat([scales, torch.zeros_like(scales)], -1).contiguous()]


def with_four_bits(x: Tensor, *operands: Any) -> Any:
    product = aten._weight_int4pack_mm if x.is_cuda else aten._weight_int4pack_mm_for_cpu
    return product(x, operands[-2], 32, operands[-1])


def linear(draw: Draw) -> Case:
    dtype = draw.float_type()
    kind = draw.choices(["q4_0", "q4_k", "q6_k", "q8_0"], [3, 3, 1, 1])[0]
    block = 256 if kind.endswith("_k") else 32
    m, n, blocks = draw.until(
        lambda m, n, b: (
            m * n * b * block < draw.on(2e9, 3e11) and n * b * block < draw.on(2e7, 7e7)
        ),
        lambda: (
            1 if draw.chance(0.3) else draw.size(2, 4096),
            draw.size(64, 32768),
            draw.size(256 // block, 16384 // block),
        ),
    )
    k = blocks * block
    matrix = random_matrix(kind, n, k)
    dense = torch.from_numpy(matrix.dequantize()).to(draw.device)
    has_four_bits = kind == "q4_0" and dtype == torch.bfloat16 and n % 16 == k % 128 == 0

    def operands() -> list[Any]:
        ours = tw.Weights(matrix, device=draw.device)
        packed = pack_for_pytorch(matrix, draw.device) if has_four_bits else []
        return [draw.tensor(dtype, m, k), ours, dense.to(dtype, copy=True), *packed]

    def allowed(x: Tensor, *_: Any) -> Tensor:
        """As in ggml, x is rounded to 8 bits in blocks as long as the weights'."""
        rounded = values_of(*by_groups(x, block, torch.int8))
        return (rounded.double() @ dense.double().T).to(dtype)

    label = words(m, n, k, "--type", kind, "--dtype", type_name(dtype))
    return Case(
        label,
        operands,
        lambda x, weights, *_: tw.linear(x, weights),
        lambda x, _, weight, *__: functional.linear(x, weight),
        {"PyTorch in 4 bits": with_four_bits} if has_four_bits else {},
        exact=lambda x, *_: x @ dense.double().T,
        allowed=allowed,
        has_gradient=False,
        bytes_read=matrix.data.nbytes + m * k * dtype.itemsize,
        command=["linear", *label.split()] if draw.is_gpu else [],  # its weights are always cold
    )
