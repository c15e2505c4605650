"""libtensorcore through ctypes. The structs are spelled out here, apart from our headers."""

import ctypes
import functools
import os
from ctypes import (
    byref,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint,
    c_uint64,
    c_void_p,
)  # fmt: skip
from pathlib import Path

import torch

BUILD = Path(os.environ.get("TILEWRIGHT_BUILD", Path(__file__).parents[2] / "build/develop"))
LIBRARY = os.environ.get("TENSORCORE_LIB", BUILD.absolute() / "compat/libtensorcore.so")

NOT_INITIALIZED, ALREADY_INITIALIZED, NO_DEVICE, UNSUPPORTED_FAMILY = -1, -2, -3, -4
UNSUPPORTED_DTYPE, INVALID_SHAPE, INVALID_ARG, INTERNAL = -5, -6, -7, -99
DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.int8, torch.int32, torch.float64]
F16, BF16, F32, I8, I32, F64 = range(6)


def struct(*runs):
    """Takes a type, the names of the fields that have it, another type, and so on."""
    pairs = zip(runs[::2], runs[1::2], strict=True)
    fields = [(name, kind) for kind, names in pairs for name in names.split()]
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})


# fmt: off
Gemm = struct(c_int, "m n k a b c sums", c_bool, "transpose_a transpose_b", c_float, "alpha beta",
              c_int, "lda ldb ldc")
Batched = struct(Gemm, "base", c_int, "batch", c_int64, "stride_a stride_b stride_c")
Attention = struct(c_int, "batch heads queries keys head_size dtype sums", c_float, "scale",
                   c_bool, "causal return_lse", c_int, "kv_heads window", c_void_p, "slopes")
DeviceInfo = struct(c_int, "family", c_char * 128, "name", c_uint64, "max_bytes working_set",
                    c_uint, "shared threads lanes", c_bool, "unified bf16 i8 m5 fp64")
CudaInfo = struct(c_char * 128, "name", c_char * 16, "capability", c_int, "major minor",
                  c_uint64, "memory shared", c_uint, "processors threads lanes",
                  c_bool, "fp16 bf16 int8 tf32 unified")
HipInfo = struct(c_int, "vendor", c_char * 128, "name", c_char * 64, "driver opencl",
                 c_uint64, "memory shared", c_uint, "processors threads lanes",
                 c_bool, "fp16 fp64 int8 unified")
TensorInfo = struct(c_char_p, "name", c_int, "rank", c_uint64 * 4, "dims", c_int, "type",
                    c_uint64, "offset", c_size_t, "bytes", c_void_p, "data")
MatrixInfo = struct(c_int, "n k type format", c_size_t, "bytes", c_void_p, "buffer")
Llama = struct(c_int64, "context width hidden blocks heads kv_heads rope_size vocabulary",
               c_double, "epsilon rope_base rope_scale")
DiLoCo = struct(c_int, "inner_steps", c_float, "lr momentum beta2 epsilon",
                c_int, "optimizer compress", c_bool, "overlap tolerate_dropouts")
# fmt: on


@functools.cache
def library():
    return ctypes.CDLL(str(LIBRARY))


def as_c(value):
    if isinstance(value, float):
        return c_float(value)
    if isinstance(value, str):
        return value.encode()
    return byref(value) if isinstance(value, ctypes.Structure) else value


def raw(name, *arguments, returns=c_int):
    function = library()[f"tc_{name}"]
    function.restype = returns
    return function(*map(as_c, arguments))


def text(name, *arguments):
    result = raw(name, *arguments, returns=c_char_p)
    return None if result is None else result.decode()


def call(name, *arguments):
    assert raw(name, *arguments) == 0, name


def get(kind, name, *arguments):
    """Calls a function whose last argument takes its result."""
    result = kind()
    call(name, *arguments, byref(result))
    return result


class Buffer:
    def __init__(self, handle, shape, dtype):
        self._as_parameter_ = handle
        self.shape, self.dtype = shape, dtype

    def map(self):
        memory = c_char * raw("buffer_size", self, returns=c_size_t)
        mapped = memory.from_address(get(c_void_p, "buffer_map", self).value)
        return torch.frombuffer(mapped, dtype=self.dtype).view(self.shape)


class Context:
    """Calls tc_NAME(context, ...) as a method, and asserts that it succeeds."""

    def __init__(self, device):
        self.device = device
        self.backend = "portable_cpu" if device == "cpu" else device
        self._as_parameter_ = get(c_void_p, "init")
        self.buffers = []

    def __getattr__(self, name):
        return functools.partial(call, name, self)

    def put(self, tensor):
        handle = get(c_void_p, "buffer_alloc", self, c_size_t(tensor.nbytes))
        self.buffers.append(Buffer(handle, tensor.shape, tensor.dtype))
        self.buffers[-1].map().copy_(tensor)
        return self.buffers[-1]

    def borrow(self, tensor):
        memory = c_void_p(tensor.data_ptr()), c_size_t(tensor.nbytes)
        handle = get(c_void_p, "buffer_from_ptr", self, *memory)
        self.buffers.append(Buffer(handle, tensor.shape, tensor.dtype))
        return self.buffers[-1]

    def blank(self, *shape, dtype=torch.float16):
        return self.put(
            torch.full(shape, torch.nan if dtype.is_floating_point else 77, dtype=dtype)
        )

    def close(self):
        for buffer in self.buffers:
            self.buffer_free(buffer)
        self.shutdown()


def last_backend():
    return text("backend_name", raw("last_backend"))
