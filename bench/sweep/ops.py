"""How the cases of matmul, attention and convolution are drawn, and each op's share of them all."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import tilewright as tw
import tilewright.torch
from sweep import quantized, rows, training
from sweep.case import Case, Draw, type_name, words


def matmul(draw: Draw) -> Case:
    dtype = torch.int8 if draw.chance(0.1) else draw.float_type()
    is_integer = dtype == torch.int8
    batch = draw.size(2, 256) if draw.chance(0.15) and not is_integer else 1
    m, n, k = draw.until(
        lambda m, n, k: (
            batch * m * n * k < draw.on(2e9, 3e11)
            and batch * (m * n + m * k + n * k) < draw.on(3e7, 3e8)
            and (not is_integer or (m > 16 and n % 8 == k % 8 == 0))  # as PyTorch needs
        ),
        lambda: (draw.size(1, 32768), draw.size(8, 32768), draw.size(8, 16384)),
    )
    turns_a, turns_b = not is_integer and draw.chance(0.2), is_integer or draw.chance(0.6)
    has_bias = batch == 1 and not is_integer and draw.chance(0.3)

    def matrix(height: int, width: int, is_turned: bool) -> Tensor:
        if is_turned:
            return matrix(width, height, False).mT
        return draw.tensor(dtype, batch, height, width).squeeze(0)

    def peer(a: Tensor, b: Tensor, *bias: Tensor) -> Tensor:
        if a.dtype == torch.int8:
            return torch._int_mm(a, b)
        return torch.addmm(bias[0], a, b) if bias else a @ b

    def with_numpy(a: Tensor, b: Tensor, *bias: Tensor) -> Tensor:
        product = torch.from_numpy(a.numpy() @ b.numpy())
        return product.add_(bias[0]) if bias else product

    flags = words(turns_a and "--transpose-a", turns_b and "--transpose-b", has_bias and "--bias")
    label = words(m, n, k, "--dtype", type_name(dtype), batch > 1 and f"--batch {batch}", flags)
    return Case(
        label,
        lambda: [matrix(m, k, turns_a), matrix(k, n, turns_b), *has_bias * [draw.tensor(dtype, n)]],
        tw.matmul,
        peer,
        {"NumPy": with_numpy} if dtype == torch.float32 and not draw.is_gpu else {},
        has_gradient=not is_integer,
        command=["matmul", *label.split()],
    )


def attention(draw: Draw) -> Case:
    dtype = draw.float_type()
    size = draw.choices([64, 128, 32, 80, 96, 256], [6, 8, 1, 1, 1, 1])[0]
    group = draw.choice([1, 1, 1, 4, 7])
    kind = draw.choice(["self", "self", "causal", "causal", "cross", "decode"])

    def sizes() -> tuple[int, ...]:
        keys = draw.size(16, 32768)
        queries = {"cross": draw.size(16, 16384), "decode": 1}.get(kind, keys)
        return draw.size(1, 64), draw.size(1, 32 // group), queries, keys

    batch, key_heads, queries, keys = draw.until(
        lambda b, h, q, k: (
            b * h * group * q * k < draw.on(1.5e7, 3e8)
            and b * h * group * (q + k) * size < draw.on(1e7, 2e8)
        ),
        sizes,
    )
    heads_inside = draw.chance(0.5)
    options = {"is_causal": kind == "causal", "enable_gqa": group > 1}

    def heads(count: int, length: int) -> Tensor:
        if heads_inside:
            return draw.tensor(dtype, batch, length, count, size).transpose(1, 2)
        return draw.tensor(dtype, batch, count, length, size)

    def peer(q: Tensor, k: Tensor, v: Tensor, first: SDPBackend) -> Tensor:
        fused = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
        with sdpa_kernel([*dict.fromkeys([first, *fused]), SDPBackend.MATH], set_priority=True):
            return functional.scaled_dot_product_attention(q, k, v, **options)  # type: ignore[arg-type]

    label = words(
        *(batch, key_heads * group, queries, size, "--keys", keys, "--key-heads", key_heads),
        *("--dtype", type_name(dtype), kind == "causal" and "--causal"),
    )
    return Case(
        words(label, heads_inside and "[B,S,H,D]"),
        lambda: [heads(key_heads * group, queries), heads(key_heads, keys), heads(key_heads, keys)],
        lambda q, k, v: tw.attention(q, k, v, causal=kind == "causal"),
        partial(peer, first=SDPBackend.FLASH_ATTENTION),
        {"cuDNN": partial(peer, first=SDPBackend.CUDNN_ATTENTION)} if draw.is_gpu else {},
        has_gradient=kind != "decode",
        command=[] if heads_inside else ["attention", *label.split()],
    )


def conv2d(draw: Draw) -> Case:
    dtype = draw.float_type()
    taps = draw.choices([3, 1, 5, 7], [6, 3, 1, 1])[0]
    stride = draw.choice([1, 1, 1, 2])
    is_depthwise = taps > 1 and draw.chance(0.15)
    batch, channels, filters, side = draw.until(
        lambda n, c, o, side: (
            n * (1 if is_depthwise else c) * o * (side * taps) ** 2 < draw.on(1e9, 1e11)
            and n * (c + o) * side**2 < draw.on(1e7, 1e8)
        ),
        lambda: (draw.size(1, 128), draw.size(3, 1024), draw.size(16, 1024), draw.size(7, 256)),
    )
    channels, groups = (filters, filters) if is_depthwise else (channels, 1)
    is_last = draw.chance(0.5)
    layout = torch.channels_last if is_last else torch.contiguous_format
    shapes = [(batch, channels, side, side), (filters, channels // groups, taps, taps)]
    label = words(
        *(*shapes[0], "--filters", filters, "--groups", groups, "--taps", taps, "--stride", stride),
        *("--dtype", type_name(dtype), is_last and "--channels-last"),
    )
    return Case(
        label,
        lambda: [draw.tensor(dtype, *shape).contiguous(memory_format=layout) for shape in shapes],
        lambda x, weight: tw.conv2d(x, weight, None, stride, taps // 2, 1, groups),
        lambda x, weight: functional.conv2d(x, weight, None, stride, taps // 2, 1, groups),
        command=["conv", *label.split()],
    )


# Each with its share of the cases.
OPS: dict[Callable[[Draw], Case], float] = {
    matmul: 8,
    attention: 5,
    conv2d: 3,
    rows.rms_norm: 1,
    rows.layer_norm: 1,
    rows.softmax: 1,
    rows.swiglu: 1,
    rows.rope: 0.5,
    quantized.quantize: 1,
    quantized.linear: 2,
    training.rms_norm_backward: 0.25,
    training.layer_norm_backward: 0.25,
    training.softmax_backward: 0.25,
    training.swiglu_backward: 0.25,
    training.cross_entropy: 0.5,
    training.linear_cross_entropy: 0.25,
    training.adamw: 0.5,
}
