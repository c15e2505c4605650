"""Times a whole Python call on tiny arrays, beside the arrays' own library."""

import sys
import timeit
from functools import partial
from typing import Any

import numpy as np
import torch

import tilewright as tw
from timing import medians

# Few enough that a GPU's queue of launches never fills: the host's cost is all that is timed.
CALLS = 500


def measure(label: str, ours: str, theirs: str, **names: Any) -> bool:
    """Prints the cost of two expressions; returns whether they have the same value."""
    names |= {"tw": tw, "torch": torch, "np": np}
    is_right = bool((eval(ours, names) == eval(theirs, names)).all())
    wait = torch.cuda.synchronize if "cuda" in label else "pass"
    timers = [partial(timeit.Timer(e, wait, globals=names).timeit, CALLS) for e in (ours, theirs)]
    our_cost, their_cost = (seconds / CALLS * 1e6 for seconds in medians(timers))
    print(f"{label:28}{our_cost:9.2f}{their_cost:9.2f}  {theirs}{'' if is_right else '  WRONG'}")
    return is_right


def measure_tensors(a: torch.Tensor) -> list[bool]:
    label = f"torch {a.device.type}"
    leaf = a.clone().requires_grad_()
    layer = torch.nn.Linear(len(a), len(a), bias=False, device=a.device, dtype=a.dtype)
    served = torch.nn.Linear(len(a), len(a), bias=False)
    layer.weight = served.weight = torch.nn.Parameter(a, requires_grad=False)
    tw.torch.accelerate(served)
    heads = a[None, None, :1]  # with one key, the result is exact
    attend = "torch.nn.functional.scaled_dot_product_attention(x, x, x)"
    return [
        measure(label, "tw.matmul(a, a)", "torch.mm(a, a)", a=a),
        measure(f"{label}, with autograd", "tw.matmul(a, a)", "torch.mm(a, a)", a=leaf),
        measure(f"{label}, accelerate", "served(a)", "layer(a)", a=a, served=served, layer=layer),
        measure(f"{label}, attention", "tw.attention(x, x, x)", attend, x=heads),
        measure(
            f"{label}, as SDPA", "tw.torch.scaled_dot_product_attention(x, x, x)", attend, x=heads
        ),
    ]


def main() -> int:
    torch.manual_seed(0)
    a = torch.randint(-2, 3, (4, 4)).float()
    print(f"{'4x4x4 (cuda: 64x64x64)':28}{'ours us':>9}{'peer us':>9}  peer")
    outcomes = [measure("numpy", "tw.matmul(a, a)", "np.matmul(a, a)", a=a.numpy())]
    outcomes += measure_tensors(a)
    if torch.cuda.is_available():
        outcomes += measure_tensors(torch.randint(-2, 3, (64, 64), device="cuda").bfloat16())
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
