"""Tilewright's ops for PyTorch: with autograd, autocast and torch.compile."""

from tilewright.torch._accelerate import accelerate, unserved
from tilewright.torch._matmul import linear, matmul, pack

__all__ = ["accelerate", "linear", "matmul", "pack", "unserved"]
