"""Matmul's further options. docs/matmul.md explains them."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from tilewright._arrays import Activation

MatmulActivation = (
    Activation
    | Literal[
        "abs", "leaky_relu", "clipped_relu", "clamp", "sigmoid", "tanh", "scaled_gelu", "swish"
    ]
)

OUTPUTS = ("pre_activation", "amax", "bias_gradient")


class Inputs(TypedDict, total=False):
    """The options that are arrays, and are only read."""

    scale_a: Any
    scale_b: Any
    zero_a: Any
    zero_b: Any
    positions_a: Any
    positions_b: Any
    scale: Any
    scale_c: Any
    scale_out: Any
    rounding_seed: Any
    group_ends: Any
    group_rows: Any
    gradient_at: Any


class Settings(TypedDict, total=False):
    """Those that are no arrays, and bear on the result."""

    precision: Literal["full", "tf32", "fast_fp8"] | None
    activation_arguments: Sequence[float] | None
    a_dtype: str | None
    b_dtype: str | None


class Options(Inputs, Settings, total=False):
    """All of them: also the further arrays that a call writes."""

    pre_activation: Any
    amax: Any
    bias_gradient: Any
    bias_source: Literal["columns_of_out", "rows_of_out", "rows_of_a", "columns_of_b"] | None
