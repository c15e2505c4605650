"""Matrices of GGUF's types, packed for linear() and embedding()."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewright import _core
from tilewright._arrays import is_tensor
from tilewright._gguf import GGUFTensor, flat_bytes

_PLAIN_TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}


class Weights(_core.Weights):
    """An [N, K] matrix in the layout that its device reads fastest.

    It is a copy, and a constant: it follows no later change of its source, and has no gradient.

    Args:
        matrices: One or more of the same type and K, to be stacked. Each is a GGUFTensor, a uint8
            array with the blocks of a row in each row, or a float array, which is quantised.
        type: That of the blocks, or the one to quantise to. By default, the matrices' own.
        device: "cpu", "cuda[:N]" or "hip[:N]". By default a torch tensor's, else the CPU.
        interleave: Takes a row of each matrix in turn, as a gate needs.
        order: Row i is then row order[i] of what was stacked or interleaved.
        kernel: The one that linear() will be given, if any.
    """

    def __init__(
        self,
        *matrices: Any,
        type: str | None = None,
        device: Any = None,
        interleave: bool = False,
        order: Any = None,
        kernel: str | None = None,
    ) -> None:
        stored = [_stored(matrix, type) for matrix in matrices]
        kinds = {(tensor.type, tensor.shape[1]) for tensor in stored}
        if len(kinds) != 1:
            raise ValueError(f"the types and K are {sorted(kinds)}; expected one of each")
        addresses = [_row_addresses(tensor) for tensor in stored]
        if interleave and len(counts := {len(rows) for rows in addresses}) > 1:
            raise ValueError(f"the matrices have {sorted(counts)} rows; interleaving needs one N")
        rows = np.stack(addresses, axis=1).ravel() if interleave else np.concatenate(addresses)
        if order is not None:
            rows = rows[np.asarray(order)]
        if device is None:
            device = matrices[0].device if is_tensor(matrices[0]) else "cpu"
        kind, k = kinds.pop()
        super().__init__(kind, rows, k, str(device), kernel)

    def __repr__(self) -> str:
        return f"<Weights {self.type} {list(self.shape)} on {self.device}>"


def _stored(matrix: Any, kind: str | None) -> GGUFTensor:
    """As a file would hold it, with contiguous bytes as its data."""
    if not isinstance(matrix, GGUFTensor):
        matrix = _from_array(matrix, kind)
    elif kind is not None and kind.lower() != matrix.type.lower():
        matrix = GGUFTensor.quantize(matrix.dequantize(), kind)
    if len(matrix.shape) != 2:
        raise ValueError(f"a matrix has shape {list(matrix.shape)}; expected [N, K]")
    return GGUFTensor(matrix.type.lower(), matrix.shape, flat_bytes(matrix))


def _from_array(array: Any, kind: str | None) -> GGUFTensor:
    dtype = str(getattr(array, "dtype", "float32")).removeprefix("torch.")
    if is_tensor(array):
        array = array.detach().cpu()
        array = (array.float() if array.is_floating_point() else array).numpy()
    values = np.asarray(array) if hasattr(array, "__array__") else np.from_dlpack(array)
    if kind is None and dtype not in _PLAIN_TYPES:
        raise TypeError(f"a matrix has type {dtype}; expected a `type` such as 'q4_0' with it")
    if values.dtype != np.uint8 or kind is None:
        return GGUFTensor.quantize(values, kind or _PLAIN_TYPES[dtype])
    size, block_bytes = _core.block_sizes(kind)
    blocks, rest = divmod(values.shape[-1], block_bytes)
    if rest:
        raise ValueError(
            f"a row has {values.shape[-1]} bytes; expected {kind} blocks of {block_bytes} each"
        )
    return GGUFTensor(kind, (*values.shape[:-1], blocks * size), values)


def _row_addresses(tensor: GGUFTensor) -> NDArray[np.uintp]:
    n, k = tensor.shape
    size, block_bytes = _core.block_sizes(tensor.type)
    row_bytes = k // size * block_bytes
    if min(n, k) < 1 or k % size or tensor.data.size != n * row_bytes:
        raise ValueError(
            f"a {tensor.type} matrix has shape {[n, k]} and {tensor.data.size} bytes; "
            f"expected rows of whole blocks, each with {size} weights in {block_bytes} bytes"
        )
    first = tensor.data.ctypes.data
    return np.arange(first, first + n * row_bytes, row_bytes, dtype=np.uintp)
