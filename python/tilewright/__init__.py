"""Tensor kernels for CPUs and GPUs, on NumPy arrays, torch tensors and any DLPack array."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from tilewright import _neighbours

# This must come before the compiled module is loaded.
_neighbours.load_pytorch_openmp()

from tilewright import _core, dist
from tilewright._adamw import adamw, gradient_norm
from tilewright._attention import attention, attention_backward, merge_attention
from tilewright._conv import conv1d, conv2d, conv3d, conv_backward
from tilewright._core import MatrixList, Packed, last_kernel, set_thread_count, thread_count
from tilewright._devices import Device, devices
from tilewright._gguf import GGUF, GGUFTensor, read_gguf, write_gguf
from tilewright._linear import FusedRope, embedding, linear
from tilewright._loss import cross_entropy, cross_entropy_backward, linear_cross_entropy
from tilewright._matmul import matmul, matmul_listed, pack
from tilewright._model import Conversation, Model
from tilewright._quantize import quantize
from tilewright._quantize_rows import FusedNorm, quantize_rows
from tilewright._row_gradients import (
    glu_backward,
    layer_norm_backward,
    rms_norm_backward,
    softmax_backward,
    swiglu_backward,
)
from tilewright._rows import glu, layer_norm, rms_norm, rope, softmax, swiglu
from tilewright._tokenizer import Tokenizer
from tilewright._weights import Weights

if TYPE_CHECKING:
    from tilewright import torch as torch

__all__ = [
    "GGUF",
    "Conversation",
    "Device",
    "FusedNorm",
    "FusedRope",
    "GGUFTensor",
    "MatrixList",
    "Model",
    "Packed",
    "Tokenizer",
    "Weights",
    "adamw",
    "attention",
    "attention_backward",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_backward",
    "cross_entropy",
    "cross_entropy_backward",
    "devices",
    "dist",
    "embedding",
    "glu",
    "glu_backward",
    "gradient_norm",
    "last_kernel",
    "layer_norm",
    "layer_norm_backward",
    "linear",
    "linear_cross_entropy",
    "matmul",
    "matmul_listed",
    "merge_attention",
    "pack",
    "quantize",
    "quantize_rows",
    "read_gguf",
    "rms_norm",
    "rms_norm_backward",
    "rope",
    "set_thread_count",
    "softmax",
    "softmax_backward",
    "swiglu",
    "swiglu_backward",
    "thread_count",
    "write_gguf",
]
__version__ = _core.version()

for _folder in _neighbours.compiler_folders():
    _core.add_compiler_folder(os.fsencode(_folder))


def __getattr__(name: str) -> Any:
    """Imports tilewright.torch, and with it PyTorch, on first use."""
    if name == "torch":
        return importlib.import_module("tilewright.torch")
    raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
