"""Enough of the HIP runtime to launch kernels on NumPy arrays."""

import ctypes
import functools
import os
from pathlib import Path

import numpy as np

ELF_MACHINE, GFX942, GFX950 = 48, 0x4C, 0x4F
# Triton's kernels end with two pointers to scratch memory, which ours do not use.
NO_SCRATCH = ctypes.c_void_p(), ctypes.c_void_p()


@functools.cache
def runtime():
    return ctypes.CDLL(f"{os.environ['ROCM_PATH']}/lib/libamdhip64.so")


def call(name, *arguments):
    status = getattr(runtime(), name)(*arguments)
    assert status == 0, f"{name} gave {status}"


def create(name, *arguments):
    handle = ctypes.c_void_p()
    call(name, ctypes.byref(handle), *arguments)
    return handle


def allocate(size):
    return create("hipMalloc", ctypes.c_size_t(size))


def copy(to, source, size):
    call("hipMemcpy", to, source, ctypes.c_size_t(size), 4)


class Module:
    def __init__(self, path):
        image = bytearray(Path(path).read_bytes())
        if image[ELF_MACHINE] == GFX950:  # see simulator.choosing
            image[ELF_MACHINE] = GFX942
        self.image = bytes(image)
        self.handle = create("hipModuleLoadData", self.image)

    def run(self, name, grid, block, *arguments, shared=0):
        """Arrays are copied to the GPU and back. The other arguments are ctypes values or ints."""
        values = [ctypes.c_int(a) if isinstance(a, int) else a for a in arguments]
        arrays = {i: a for i, a in enumerate(arguments) if isinstance(a, np.ndarray)}
        for index, array in arrays.items():
            values[index] = allocate(array.nbytes)
            copy(values[index], ctypes.c_void_p(array.ctypes.data), array.nbytes)
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        function = create("hipModuleGetFunction", self.handle, name.encode())
        sizes = [size for shape in (grid, block) for size in (*np.ravel(shape).tolist(), 1, 1)[:3]]
        call("hipModuleLaunchKernel", function, *sizes, shared, None, pointers, None)
        call("hipDeviceSynchronize")
        for index, array in arrays.items():
            copy(ctypes.c_void_p(array.ctypes.data), values[index], array.nbytes)
            call("hipFree", values[index])
