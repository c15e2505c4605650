"""Tilewright's ops for PyTorch: with autograd, autocast and torch.compile."""

from tilewright._attention import attention, merge_attention
from tilewright._conv import conv1d, conv2d, conv3d
from tilewright._loss import cross_entropy, linear_cross_entropy
from tilewright._quantize_rows import quantize_rows
from tilewright._rows import glu, layer_norm, rms_norm, rope, softmax, swiglu
from tilewright.torch import _attention as _attention
from tilewright.torch import _conv as _conv
from tilewright.torch import _loss as _loss
from tilewright.torch import _merge as _merge
from tilewright.torch import _quantize_rows as _quantize_rows
from tilewright.torch import _routing as _routing
from tilewright.torch import _rows as _rows
from tilewright.torch._accelerate import accelerate, restore, served, unserved
from tilewright.torch._adamw import AdamW
from tilewright.torch._diloco import DiLoCo
from tilewright.torch._fp8 import fp8_linear
from tilewright.torch._matmul import linear, matmul, pack
from tilewright.torch._sdpa import scaled_dot_product_attention

__all__ = [
    "AdamW",
    "DiLoCo",
    "accelerate",
    "attention",
    "conv1d",
    "conv2d",
    "conv3d",
    "cross_entropy",
    "fp8_linear",
    "glu",
    "layer_norm",
    "linear",
    "linear_cross_entropy",
    "matmul",
    "merge_attention",
    "pack",
    "quantize_rows",
    "restore",
    "rms_norm",
    "rope",
    "scaled_dot_product_attention",
    "served",
    "softmax",
    "swiglu",
    "unserved",
]
