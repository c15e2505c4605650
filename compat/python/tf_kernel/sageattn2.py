"""SageAttention 2's calls, on Tilewright's attention. Causal masks align top-left.

The options that tune its quantiser and its sums allow a kernel to be less precise. Ours has one
recipe, so they are only checked. The calls that keep P and V in fp16 run at full precision.
"""

from typing import Any, Literal

from torch import Tensor

import tilewright as tw
from tf_kernel._packing import Packing, by_head, by_token
from tf_kernel.utils import _forward_only, _without_autocast

_TUNING: dict[str, tuple[object, ...]] = {
    "pv_accum_dtype": ("fp32", "fp16", "fp16+fp32", "fp32+fp32", "fp32+fp16"),
    "qk_quant_gran": ("per_thread", "per_warp"),
    "quantization_backend": ("triton", "cuda"),
    "smooth_k": (True, False),
    "smooth_v": (True, False),
    "per_block_mean": (True, False),
}


def _check_tuning(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name not in _TUNING:
            raise TypeError(f"{name} is no argument of this attention")
        if value not in _TUNING[name]:
            raise ValueError(f"{name} is {value!r}; expected one of {_TUNING[name]}")


@_forward_only
@_without_autocast
def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    layout: str,
    is_causal: bool,
    scale: float | None,
    return_lse: bool,
    precision: Literal["full", "8bit"],
    options: dict[str, Any],
) -> Any:
    """`options` may also have those of PyTorch's scaled_dot_product_attention()."""
    mask = options.pop("attn_mask", None)
    dropout_p = options.pop("dropout_p", 0.0)
    if scale is None:
        scale = options.pop("scale", None)
    options.pop("enable_gqa", None)  # the shapes say so
    _check_tuning(options)
    if layout == "NHD":
        q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    elif layout != "HND":
        raise ValueError(f"tensor_layout is {layout!r}; expected 'HND' or 'NHD'")
    result = tw.attention(
        q, k, v, is_causal, None, scale, precision,
        alignment="top_left", mask=mask, dropout_p=dropout_p, return_lse=return_lse,
    )  # fmt: skip
    # The result follows the layout of q, and callers count on a contiguous one.
    out = result[0] if return_lse else result
    out = (out.transpose(1, 2) if layout == "NHD" else out).contiguous()
    return (out, result[1]) if return_lse else out


def sageattn(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    tensor_layout: str = "HND",
    is_causal: bool = False,
    sm_scale: float | None = None,
    return_lse: bool = False,
    **kwargs: Any,
) -> Any:
    """Attention on [B, H, S, D], or [B, S, H, D] for "NHD", with 8-bit products where faster.

    With `return_lse` it returns (out, lse), and lse is [B, H, Sq] in either layout.
    """
    return _attend(q, k, v, tensor_layout, is_causal, sm_scale, return_lse, "8bit", kwargs)


def sageattn_qk_int8_pv_fp8_cuda(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    tensor_layout: str = "HND",
    is_causal: bool = False,
    qk_quant_gran: str = "per_thread",
    sm_scale: float | None = None,
    pv_accum_dtype: str = "fp32+fp16",
    smooth_k: bool = True,
    smooth_v: bool = False,
    return_lse: bool = False,
    **kwargs: Any,
) -> Any:
    """As sageattn()."""
    kwargs.update(
        qk_quant_gran=qk_quant_gran,
        pv_accum_dtype=pv_accum_dtype,
        smooth_k=smooth_k,
        smooth_v=smooth_v,
    )
    return _attend(q, k, v, tensor_layout, is_causal, sm_scale, return_lse, "8bit", kwargs)


def sageattn_qk_int8_pv_fp8_cuda_sm90(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    tensor_layout: str = "HND",
    is_causal: bool = False,
    qk_quant_gran: str = "per_thread",
    sm_scale: float | None = None,
    pv_accum_dtype: str = "fp32+fp32",
    smooth_k: bool = True,
    return_lse: bool = False,
    **kwargs: Any,
) -> Any:
    """As sageattn(), on any device."""
    kwargs.update(qk_quant_gran=qk_quant_gran, pv_accum_dtype=pv_accum_dtype, smooth_k=smooth_k)
    return _attend(q, k, v, tensor_layout, is_causal, sm_scale, return_lse, "8bit", kwargs)


def sageattn_qk_int8_pv_fp16_cuda(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    tensor_layout: str = "HND",
    is_causal: bool = False,
    qk_quant_gran: str = "per_thread",
    sm_scale: float | None = None,
    pv_accum_dtype: str = "fp32",
    smooth_k: bool = True,
    smooth_v: bool = False,
    return_lse: bool = False,
    **kwargs: Any,
) -> Any:
    """As sageattn(), at full precision."""
    kwargs.update(
        qk_quant_gran=qk_quant_gran,
        pv_accum_dtype=pv_accum_dtype,
        smooth_k=smooth_k,
        smooth_v=smooth_v,
    )
    return _attend(q, k, v, tensor_layout, is_causal, sm_scale, return_lse, "full", kwargs)


def sageattn_qk_int8_pv_fp16_triton(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    tensor_layout: str = "HND",
    quantization_backend: str = "triton",
    is_causal: bool = False,
    attn_mask: Tensor | None = None,
    sm_scale: float | None = None,
    smooth_k: bool = True,
    return_lse: bool = False,
    **kwargs: Any,
) -> Any:
    """As sageattn(), at full precision. The mask is bool (True is seen), or floats to add."""
    kwargs.update(quantization_backend=quantization_backend, attn_mask=attn_mask, smooth_k=smooth_k)
    return _attend(q, k, v, tensor_layout, is_causal, sm_scale, return_lse, "full", kwargs)


@_forward_only
@_without_autocast
def sageattn_varlen(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    is_causal: bool = False,
    sm_scale: float | None = None,
    smooth_k: bool = True,
    **kwargs: Any,
) -> Tensor:
    """Attention at full precision on packed sequences: [tokens, H, D], and where each starts."""
    _check_tuning({**kwargs, "smooth_k": smooth_k})
    packing = Packing.of(cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k)
    out = tw.attention(
        by_head(q), by_head(k), by_head(v), is_causal, None, sm_scale,
        alignment="top_left", **packing.arguments(),
    )  # fmt: skip
    return by_token(out)
