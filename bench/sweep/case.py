"""A case, and the random choices that cases are made of."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

Op = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    label: str
    operands: Callable[[], list[Any]]  # makes new random ones; the first is a tensor
    ours: Op
    peer: Op
    other_peers: dict[str, Op] = field(default_factory=dict)
    exact: Op | None = None  # the reference, which gets f64 operands; by default the peer
    allowed: Op | None = None  # likewise, but rounds as ours may; by default the peers bound that
    values: Op | None = None  # makes what the reference returns from an op's results, in f64
    has_gradient: bool = True
    constants: int = 0  # how many of the last operands have no gradient
    bytes_read: int = 0  # by ours, if it is not the operands' size
    command: Sequence[str] = ()  # the same work, as arguments of `tilewright bench`


class Draw(random.Random):
    """Each case has one of its own, so it can be run alone."""

    def __init__(self, seed: int, number: int, device: str) -> None:
        super().__init__(f"{seed}/{number}")
        self.device = device
        self.is_gpu = device != "cpu"

    def on(self, cpu: float, gpu: float) -> int:
        return int(gpu if self.is_gpu else cpu)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def size(self, low: int, high: int) -> int:
        """Even in its logarithm. Most are round, as models' sizes are, and a third are not."""
        size = math.exp(self.uniform(math.log(low), math.log(high + 1)))
        step = 1 if self.chance(1 / 3) else min(128, 2 ** max(0, int(math.log2(size)) - 2))
        return max(low, int(size) // step * step)

    def until(self, fits: Callable[..., bool], sizes: Callable[[], Sequence[int]]) -> Sequence[int]:
        while not fits(*(drawn := sizes())):
            pass
        return drawn

    def float_type(self) -> torch.dtype:
        return self.choices([torch.bfloat16, torch.float16, torch.float32], [5, 2, 3])[0]

    def matrix_shape(self, most_columns: int = 16384, step: int = 1) -> Sequence[int]:
        """For a row op. The columns are a multiple of `step`."""
        return self.until(
            lambda rows, columns: rows * columns < self.on(2e7, 2e8),
            lambda: (self.size(1, 1 << 18), -(-self.size(16, most_columns) // step) * step),
        )

    def tensor(self, dtype: torch.dtype, *shape: int) -> Tensor:
        if dtype == torch.int8:
            return torch.randint(-128, 128, shape, dtype=dtype, device=self.device)
        return torch.randn(shape, dtype=dtype, device=self.device)

    def classes(self, count: int, *shape: int) -> Tensor:
        return torch.randint(count, shape, device=self.device)


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.").replace("float", "f").replace("int", "i")


def words(*parts: object) -> str:
    """Joins the parts that are not false."""
    return " ".join(str(part) for part in parts if part)
