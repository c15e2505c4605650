"""Matmul's definition in fp64, and the error that rounding allows."""

import torch
from torch.nn import functional

ACTIVATIONS = {
    None: lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}


def formula(a, b, bias=None, activation=None, *, c=None, alpha=1.0, beta=1.0):
    total = alpha * (a @ b)
    total = total if c is None else total + beta * c
    return ACTIVATIONS[activation](total if bias is None else total + bias)


def wide(tensor):
    return None if tensor is None else tensor.detach().cpu().double()


def assert_matmul(result, a, b, bias=None, activation=None, *, c=None, alpha=1.0, beta=1.0):
    a, b, bias, c = wide(a), wide(b), wide(bias), wide(c)
    exact = formula(a, b, bias, activation, c=c, alpha=alpha, beta=beta)
    a, b, bias, c = (None if x is None else x.abs() for x in (a, b, bias, c))
    magnitude = formula(a, b, bias, c=c, alpha=abs(alpha), beta=abs(beta))
    # K additions and a few steps of the epilogue in fp32, then one rounding to the result's type.
    allowed = (a.shape[-1] + 8) * torch.finfo(torch.float32).eps * magnitude
    if result.is_floating_point():
        limits = torch.finfo(result.dtype)
        allowed += limits.eps / 2 * (exact.abs() + limits.tiny)
    else:
        allowed = torch.full_like(exact, 0.5)
    assert result.shape == exact.shape
    assert ((wide(result) - exact).abs() <= allowed).all()


def whole_numbers(*shape, dtype=torch.float32, device="cpu"):
    """Operands whose products and sums are exact, so that results can be compared for equality."""
    return torch.randint(-2, 3, shape, device=device).to(dtype)
