"""Times calls of tf_kernel and tensorcore_torch beside our own calls on the same tensors.

An adapter may cost 5% or 3 us more, whichever is larger. Tensors are tiny, which is the worst case.
"""

import argparse
import sys
import timeit
from functools import partial
from typing import Any

import torch

import tensorcore_torch
import tf_kernel
import tilewright as tw
from timing import medians

CALLS = 200

PACKED = "*(each.transpose(0, 1)[None] for each in (tokens, tokens, tokens))"
SPARSE = "tokens, tokens, tokens, starts, starts, kinds, None, blocks, 8, 8, 0.0"

# The adapter's call, and ours with the views that it needs.
PAIRS = [
    ("tf.rmsnorm(x, weight)", "tw.rms_norm(x, weight)"),
    ("tf.fused_add_rmsnorm(y, z, weight)", "tw.rms_norm(y, weight, residual=z, out=y, sum_out=z)"),
    ("tf.silu_and_mul(x)", "tw.swiglu(*x.chunk(2, -1))"),
    (
        "tf.apply_rope_with_cos_sin_cache_inplace(positions, y, z, 64, table)",
        "tw.rope(*(each.view(8, -1, 64).transpose(0, 1) for each in (y, z)), cos=table[:, :32],"
        " sin=table[:, 32:], positions=positions, inplace=True)",
    ),
    (
        "tf.tf_per_token_quant_fp8(x, coded, scales)",
        "tw.quantize_rows(x, out=coded, scales_out=scales)",
    ),
    (
        "tf.tf_per_token_group_quant_fp8(x, coded, scales, 128, 1e-10, -448, 448)",
        "tw.quantize_rows(x, group=128, least_peak=1e-10, out=coded, scales_out=scales)",
    ),
    (
        "tf.fp8_scaled_mm(coded, columns, scales, scales, x.dtype)",
        "tw.matmul(coded, columns, out_dtype=x.dtype, scale_a=scales, scale_b=scales.T)",
    ),
    ("tf.sageattn(heads, heads, heads)", "tw.attention(heads, heads, heads, precision='8bit')"),
    (
        "tf.sageattn_qk_int8_pv_fp8_cuda_sm90(heads, heads, heads)",
        "tw.attention(heads, heads, heads, precision='8bit')",
    ),
    (
        f"tf.block_sparse_attn_func({SPARSE})",
        f"tw.attention({PACKED}, block_mask=blocks, query_starts=starts, key_starts=starts,"
        " max_queries=8, max_keys=8)[0].transpose(0, 1)",
    ),
    ("bridge.matmul(square, square)", "tw.matmul(square, square)"),
]


def operands(device: str) -> dict[str, Any]:
    with torch.device(device):
        x, y, z = torch.randn(3, 8, 128).bfloat16()
        coded = x.to(torch.float8_e4m3fn)
        return {
            "x": x, "y": y, "z": z, "weight": x[0], "coded": coded, "columns": coded.T,
            "scales": torch.ones(8, 1), "heads": x[None, None], "tokens": x[:, None],
            "positions": torch.arange(8), "table": torch.rand(8, 64) / 2,
            "starts": torch.tensor([0, 8]).int(), "kinds": torch.ones(1).int(),
            "blocks": torch.ones(1, 1, 1, 1).bool(), "square": torch.randn(4, 4, device="cpu"),
            "tw": tw, "tf": tf_kernel, "bridge": tensorcore_torch,
        }  # fmt: skip


def outcome(call: str, device: str) -> list[torch.Tensor]:
    """What a call returns, or else what it leaves in fresh operands."""
    torch.manual_seed(0)
    names = operands(device)
    result = eval(call, names)
    written = [names[name] for name in ("y", "z", "coded", "scales")]
    return [each.float() for each in ([result] if torch.is_tensor(result) else written)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    wait = "pass" if device == "cpu" else torch.cuda.synchronize
    print(f"{'us on ' + device:44}{'adapter':>9}{'ours':>9}{'extra':>9}")
    are_right = True
    for pair in PAIRS:
        is_right = all(map(torch.equal, *(outcome(call, device) for call in pair)))
        are_right = are_right and is_right
        names = operands(device)
        timers = [partial(timeit.Timer(call, wait, globals=names).timeit, CALLS) for call in pair]
        adapter, ours = (seconds / CALLS * 1e6 for seconds in medians(timers))
        verdict = "  WRONG" if not is_right else "  over" * (adapter - ours > max(3, ours / 20))
        name = pair[0].partition("(")[0]
        print(f"{name:44}{adapter:9.2f}{ours:9.2f}{adapter - ours:9.2f}{verdict}")
    return 0 if are_right else 1


if __name__ == "__main__":
    sys.exit(main())
