"""Shared libraries that other installed packages bring, found without importing those packages."""

import ctypes
import importlib.util
import sys
from pathlib import Path


def _package_folders(name: str) -> list[Path]:
    if name in sys.modules:
        folders = getattr(sys.modules[name], "__path__", None)
    else:
        spec = importlib.util.find_spec(name)
        folders = spec.submodule_search_locations if spec else None
    return [Path(folder) for folder in folders or ()]


def load_pytorch_openmp() -> None:
    """Makes PyTorch's OpenMP ours too. Two pools of spinning threads would fight for the cores."""
    for package in _package_folders("torch"):
        for library in package.glob("lib/libgomp*.so*"):
            ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)


def compiler_folders() -> list[Path]:
    """Where pip put NVRTC, for PyTorch or for the `cuda` extra: that of CUDA 13, then of 12."""
    return [
        library.parent
        for pattern in ("cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12")
        for package in _package_folders("nvidia")
        for library in package.glob(pattern)
    ]
