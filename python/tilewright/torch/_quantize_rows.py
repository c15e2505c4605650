"""The quantisers for PyTorch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright import _core
from tilewright._quantize_rows import WHOLE_ROW, WHOLE_TENSOR
from tilewright.torch import _row_op


def _fake(x: Tensor, *arguments: Any) -> list[Tensor]:
    given, residual, dtype, scale_dtype, group = arguments[2], *arguments[7:11]

    def coded(name: str, columns: int) -> Tensor:
        return x.new_empty((*x.shape[:-1], columns), dtype=getattr(torch, name, torch.uint8))

    columns = x.shape[-1]
    results = [coded(dtype, columns // 2 if dtype.endswith("_x2") else columns)]
    if group != WHOLE_TENSOR:
        results += [coded(scale_dtype, 1 if group == WHOLE_ROW else (columns + group - 1) // group)]
    if given is None and (group == WHOLE_TENSOR or scale_dtype == "float8_e4m3fn"):
        results += [x.new_empty((), dtype=torch.float32)]
    return results if residual is None else [*results, _row_op.dense_like(residual)]


_op = _row_op.define(
    "quantize_rows(Tensor x, Tensor? up, Tensor? row_counts, Tensor? given_scale, Tensor? weight, "
    "Tensor? bias, Tensor? scale, Tensor? shift, Tensor? residual, str dtype, str scale_dtype, "
    "int group, str? rounding, bool is_inverse, float least_peak, float lowest, float highest, "
    "str? activation, str? norm, float eps, float weight_offset)",
    _fake,
)


def quantize_rows(*arguments: Any, **outputs: Tensor | None) -> Sequence[Tensor]:
    """Takes the arguments of _core.quantize_rows, with a keyword for each result in turn."""

    def kernel(*_: Any) -> Sequence[Tensor]:
        return _core.quantize_rows(*arguments, **outputs)

    def op(*_: Any) -> Sequence[Tensor]:
        row_counts = arguments[2]
        results = dict(zip(outputs, _op(*arguments), strict=True))
        for name, out in outputs.items():
            if out is not None and out.dtype == torch.uint8:
                results[name] = results[name].view(torch.uint8)
            if out is not None and row_counts is not None and name != "tensor_scale_out":
                results[name] = _counted_rows(results[name], out, row_counts)
        return list(results.values())

    return _row_op.write(op, kernel, arguments, *outputs.values())


def _counted_rows(new: Tensor, old: Tensor, row_counts: Tensor) -> Tensor:
    """The rows of `new` that the op wrote, and the others of `old`."""
    is_written = torch.arange(new.shape[-2], device=new.device) < row_counts[..., None]
    dtype = torch.uint8 if new.element_size() == 1 else new.dtype  # where() lacks some small floats
    return torch.where(is_written[..., None], new.view(dtype), old.view(dtype)).view(new.dtype)
