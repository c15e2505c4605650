"""Writes to a KV cache, and aliases."""

from typing import Any

import torch
from torch import Tensor

from tf_kernel.utils import _forward_only


@_forward_only
def set_kv_buffer_kernel(
    k_cache: Tensor, v_cache: Tensor, loc: Tensor, k: Tensor, v: Tensor, fallback: bool = False
) -> None:
    """Writes each row of k and v to row `loc` of its cache: by PyTorch, as `fallback` asks."""
    for cache, rows in ((k_cache, k), (v_cache, v)):
        cache[loc] = rows.reshape(len(rows), *cache.shape[1:])


def weak_ref_tensor(tensor: Any) -> Any:
    """A view of a tensor that does not keep its memory alive. Anything else is given back."""
    if not isinstance(tensor, Tensor):
        return tensor
    owned = tensor.untyped_storage()
    borrowed = torch._C._construct_storage_from_data_pointer(
        owned.data_ptr(), tensor.device, owned.nbytes()
    )
    alias = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    return alias.set_(borrowed, tensor.storage_offset(), tensor.shape, tensor.stride())
