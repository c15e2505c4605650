from typing import Any

class Packed:
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...

def version() -> str: ...
def devices() -> list[tuple[str, str, str, tuple[str, ...], int, int, int]]: ...
def last_kernel() -> str: ...
def thread_count() -> int: ...
def set_thread_count(count: int) -> None: ...
def add_compiler_folder(folder: bytes, /) -> None: ...
def pack(b: Any, kernel: str | None) -> Packed: ...
def matmul(
    a: Any,
    b: Any,
    bias: Any,
    c: Any,
    alpha: float,
    beta: float | None,
    activation: str | None,
    out_dtype: Any,
    kernel: str | None,
    out: Any = None,
) -> Any: ...
def attention(
    q: Any,
    k: Any,
    v: Any,
    options: tuple[Any, ...],
    kernel: str | None,
    wants_lse: bool,
    new_k: Any = None,
    new_v: Any = None,
    out: Any = None,
) -> tuple[Any, Any]: ...
def attention_backward(
    d_out: Any,
    d_lse: Any,
    out: Any,
    lse: Any,
    q: Any,
    k: Any,
    v: Any,
    options: tuple[Any, ...],
    kernel: str | None,
) -> tuple[Any, Any, Any]: ...
def merge_attention(
    out_a: Any, lse_a: Any, out_b: Any, lse_b: Any, out: Any = None, lse: Any = None
) -> tuple[Any, Any]: ...
def read_gguf(path: bytes, /) -> tuple[int, list[Any], list[Any]]: ...
def write_gguf(path: bytes, entries: list[Any], tensors: list[Any], /) -> None: ...
def dequantize(tensor: tuple[Any, ...], out: Any, /) -> None: ...
