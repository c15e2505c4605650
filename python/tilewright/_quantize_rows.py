"""Quantising activations, with scales that matmul() takes as they are."""

from typing import Any, Literal, NamedTuple

import tilewright
from tilewright import _core
from tilewright._arrays import Activation, is_tensor

WHOLE_ROW = 0
WHOLE_TENSOR = -1

# The elements' type, the group and the scales' type.
_RECIPES: dict[str, tuple[str, int | str, str]] = {
    "mxfp8": ("float8_e4m3fn", 32, "float8_e8m0fnu"),
    "mxfp6": ("float6_e2m3fn", 32, "float8_e8m0fnu"),
    "mxfp4": ("float4_e2m1fn_x2", 32, "float8_e8m0fnu"),
    "nvfp4": ("float4_e2m1fn_x2", 16, "float8_e4m3fn"),
}


class FusedNorm(NamedTuple):
    """The rms_norm() or layer_norm() that quantize_rows() applies first, with their arguments."""

    kind: Literal["rms", "layer"]
    weight: Any = None
    bias: Any = None
    eps: float | None = None
    weight_offset: float = 0.0
    residual: Any = None
    scale: Any = None
    shift: Any = None

    def epsilon(self) -> float:
        """`eps`, or the default of the function that `kind` names."""
        if self.eps is not None:
            return self.eps
        return 1e-5 if self.kind == "layer" else 1e-6


_NO_NORM = FusedNorm("rms")  # stands for the absent arguments


def _name(dtype: Any) -> str:
    """Of "int8", numpy.int8, torch.int8 and the like."""
    return (dtype.__name__ if isinstance(dtype, type) else str(dtype)).rpartition(".")[2]


def _group_code(group: int | str) -> int:
    if isinstance(group, int) and 0 < group < 2**31:
        return group
    if group not in ("row", "tensor"):
        raise ValueError(f"group is {group!r}; expected 'row', 'tensor' or a number of columns")
    return WHOLE_ROW if group == "row" else WHOLE_TENSOR


def quantize_rows(
    x: Any,
    dtype: Any = "float8_e4m3fn",
    group: int | Literal["row", "tensor"] | None = None,
    *,
    scale_dtype: Any = None,
    rounding: Literal["power_of_two", "ocp"] | None = None,
    tensor_scale: Any = None,
    global_scale: Any = None,
    least_peak: float = 0.0,
    limits: tuple[float, float] | None = None,
    activation: Activation | None = None,
    up: Any = None,
    row_counts: Any = None,
    norm: FusedNorm | None = None,
    out: Any = None,
    scales_out: Any = None,
    tensor_scale_out: Any = None,
    sum_out: Any = None,
) -> tuple[Any, ...]:
    """Quantises x, activation(x) * up, or a norm of x. It has no gradient.

    Returns a tuple of what it computes, in this order: the elements; their scales, unless `group`
    is "tensor"; the tensor's scale, if `group` is "tensor" or the scales are float8_e4m3fn, and
    none is given; and the sum, if the norm has a residual. An element times its scales stands for
    its value. A type that the array library lacks comes as uint8, and an output may be that too.

    Args:
        x: [..., N]; float32, float16 or bfloat16.
        dtype: int8, or a float of 8, 6 or 4 bits, or its name. "mxfp8", "mxfp6", "mxfp4" and
            "nvfp4" also set the defaults of `group` and `scale_dtype`.
        group: What shares a scale: a "row", the default; the "tensor"; or a power of two of
            columns from 16 to 1024. The scales are [..., groups in a row].
        scale_dtype: float32, the default; float8_e8m0fnu; or float8_e4m3fn.
        rounding: Of a scale: up to a "power_of_two", as float8_e8m0fnu is by default; or as the
            "ocp" MX specification has it, which lets the largest elements saturate.
        tensor_scale: Positive float32 that broadcasts to [..., 1].
        global_scale: In place of tensor_scale, its reciprocal.
        least_peak: A group's largest magnitude counts as at least this.
        limits: The lowest and the highest element, if not those of the type.
        activation: "relu", "gelu", "gelu_tanh" or "silu".
        up: Like x.
        row_counts: Integers [...] for an x of [..., M, N]: the rows that each matrix has. Nothing
            is written for the others.
        norm: Not with the three above.
        out: Takes the elements. Any strides will do, as for the next three.
        scales_out: Takes the scales.
        tensor_scale_out: Takes the tensor's scale.
        sum_out: Takes the sum. It may be the residual.
    """
    name = _name(dtype)
    name, usual_group, scale_name = _RECIPES.get(name, (name, "row", "float32"))
    code = _group_code(usual_group if group is None else group)
    scale_name = scale_name if scale_dtype is None else _name(scale_dtype)
    if tensor_scale is not None and global_scale is not None:
        raise ValueError("tensor_scale and global_scale are given; expected one at most")
    if code == WHOLE_TENSOR and scale_name != "float32":
        raise TypeError(f"scale_dtype is {scale_name}; expected float32 for the whole tensor")
    given = tensor_scale if global_scale is None else global_scale
    if limits is not None and not any(limits):
        raise ValueError(f"limits is {limits}; expected a highest element of at least 1")
    if norm is not None and norm.kind is None:
        raise ValueError("the norm's kind is None; expected 'rms' or 'layer'")
    kind, norm = (None, _NO_NORM) if norm is None else (norm.kind, norm)
    arguments = (
        x, up, row_counts, given, norm.weight, norm.bias, norm.scale, norm.shift, norm.residual,
        name, scale_name, code, rounding, global_scale is not None, least_peak, *(limits or (0, 0)),
        activation, kind, norm.epsilon(), norm.weight_offset,
    )  # fmt: skip
    outputs = {"out": out}
    finds_scale = given is None and (code == WHOLE_TENSOR or scale_name == "float8_e4m3fn")
    for key, array, is_computed in (
        ("scales_out", scales_out, code != WHOLE_TENSOR),
        ("tensor_scale_out", tensor_scale_out, finds_scale),
        ("sum_out", sum_out, norm.residual is not None),
    ):
        if is_computed:
            outputs[key] = array
        elif array is not None:
            raise ValueError(f"{key} is given, but this call has no such result")
    ops: Any = tilewright.torch._quantize_rows if is_tensor(x) else _core
    return tuple(ops.quantize_rows(*arguments, **outputs))
