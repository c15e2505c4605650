"""GGUF model files."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewright import _core
from tilewright._paths import AnyPath, c_path, existing_c_path

# The types of metadata, by their numbers in the format.
_STRING = 8
_DTYPES = {0: "u1", 1: "i1", 2: "u2", 3: "i2", 4: "u4", 5: "i4", 6: "f4", 7: "b1"}
_DTYPES |= {10: "u8", 11: "i8", 12: "f8"}
_NUMBERS = {np.dtype(dtype): number for number, dtype in _DTYPES.items()}


class GGUFTensor(NamedTuple):
    """A tensor as a GGUF file stores it."""

    type: str  # "f16", "q4_k"
    shape: tuple[int, ...]  # row-major
    data: NDArray[Any]  # its bytes; those of a file are a read-only view

    @classmethod
    def quantize(cls, values: ArrayLike, type: str) -> "GGUFTensor":
        """Encodes floats in one of tilewright.quantize's types. Blocks run along the last axis."""
        floats = np.ascontiguousarray(values, np.float32)
        size, block_bytes = _core.block_sizes(type)
        if floats.shape[-1] % size:
            raise ValueError(
                f"the values have shape {list(floats.shape)}; "
                f"expected a last size that is a multiple of {size}, for {type}"
            )
        data = np.empty(floats.size // size * block_bytes, np.uint8)
        _core.quantize_weights(type, floats, data)
        return cls(type.lower(), floats.shape, data)

    def dequantize(self) -> NDArray[np.float32]:
        """Its values, in a new array."""
        out = np.empty(self.shape, np.float32)
        _core.dequantize(_tensor_fields("", self), out)
        return out


class GGUF(NamedTuple):
    """The contents of a GGUF file."""

    version: int
    metadata: dict[str, Any]  # str, list[str], or NumPy scalars and arrays of the file's types
    tensors: dict[str, GGUFTensor]


def read_gguf(path: AnyPath) -> GGUF:
    """Maps a GGUF file, or all the parts of a split one."""
    version, entries, tensors = _core.read_gguf(existing_c_path(path))
    return GGUF(
        version,
        {_decode(key): _value(*fields) for key, *fields in entries},
        {
            _decode(name): GGUFTensor(kind, tuple(shape), data)
            for name, kind, shape, data in tensors
        },
    )


def write_gguf(
    path: AnyPath, metadata: Mapping[str, Any], tensors: Mapping[str, GGUFTensor]
) -> None:
    """Writes what read_gguf returns. Python's int and float become u32 and f32 where they fit."""
    _core.write_gguf(
        c_path(path),
        [_entry_fields(key, value) for key, value in metadata.items()],
        [_tensor_fields(name, tensor) for name, tensor in tensors.items()],
    )


# Bytes that are not UTF-8 survive being read and written again.
def _decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _value(kind: int, is_array: int, stored: Any) -> Any:
    values = list(map(_decode, stored)) if kind == _STRING else np.frombuffer(stored, _DTYPES[kind])
    return values if is_array else values[0]


def _entry_fields(key: str, value: Any) -> tuple[Any, ...]:
    strings = [value] if isinstance(value, str) else value
    if isinstance(strings, list | tuple) and all(isinstance(item, str) for item in strings):
        return _encode(key), _STRING, strings is value, len(strings), list(map(_encode, strings))
    numbers = np.asarray(value)
    if numbers.dtype not in _NUMBERS or numbers.ndim > 1:
        raise TypeError(f"metadata {key!r} is not a string, a number or a flat list of either")
    if not isinstance(value, np.ndarray | np.generic):
        numbers = _narrowed(numbers)
    return _encode(key), _NUMBERS[numbers.dtype], numbers.ndim == 1, numbers.size, numbers.tobytes()


def _narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    """In the 32-bit types that readers expect: u32 for a size, i32 for a list, f32."""
    if numbers.dtype == np.float64 and np.all(abs(numbers) <= np.finfo(np.float32).max):
        return numbers.astype(np.float32)
    if numbers.dtype == np.int64:
        narrow = numbers.astype(np.uint32 if numbers.ndim == 0 and numbers >= 0 else np.int32)
        return narrow if np.array_equal(narrow, numbers) else numbers
    return numbers


def _tensor_fields(name: str, tensor: GGUFTensor) -> tuple[Any, ...]:
    return _encode(name), tensor.type, tensor.shape, flat_bytes(tensor)


def flat_bytes(tensor: GGUFTensor) -> NDArray[np.uint8]:
    return np.ascontiguousarray(tensor.data).reshape(-1).view(np.uint8)
