"""Tilewright's ops for PyTorch: with autograd, autocast and torch.compile."""

from tilewright._attention import attention, merge_attention
from tilewright.torch import _attention as _attention
from tilewright.torch import _merge as _merge
from tilewright.torch._accelerate import accelerate, unserved
from tilewright.torch._matmul import linear, matmul, pack
from tilewright.torch._sdpa import scaled_dot_product_attention

__all__ = [
    "accelerate",
    "attention",
    "linear",
    "matmul",
    "merge_attention",
    "pack",
    "scaled_dot_product_attention",
    "unserved",
]
