"""Paths, as the C functions take them."""

import os

AnyPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def c_path(path: AnyPath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"the path {path!r} holds a null character")
    return encoded


def existing_c_path(path: AnyPath) -> bytes:
    """Raises the kind of OSError that open() would, such as FileNotFoundError."""
    os.stat(path)  # noqa: PTH116 - Path takes no bytes
    return c_path(path)
