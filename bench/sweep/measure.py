"""Checks one case through one interface, and times it beside its peers."""

import json
import math
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import torch
from torch import Tensor

import tilewright as tw
from sweep.case import Case, Draw, Op
from sweep.ops import OPS
from timing import Timer, graph_timer, host_timer, medians

MOST_ERROR_RATIO = 1.5
FEW_ELEMENTS = 256  # the errors of fewer are too much a matter of luck to be compared closely
COLD_BYTES = 150e6  # three times an H100's L2
MOST_COPIES = 32
RUN_SECONDS = 1e-3
SPIN_SECONDS = 0.15  # idle threads hold the cores this long, and NumPy shares none with PyTorch


class Outcome(NamedTuple):
    number: int
    op: str
    interface: str
    label: str
    kernel: str = ""
    failure: str = ""
    seconds: float = math.nan
    peer: str = ""
    peer_seconds: float = math.nan

    @property
    def speed_up(self) -> float:
        return self.peer_seconds / self.seconds


def to_numpy(operand: Any) -> Any:
    if not isinstance(operand, Tensor):
        return operand
    if operand.dtype == torch.bfloat16:
        return operand.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return operand.numpy()


def to_double(operand: Any) -> Any:
    """Class numbers and packed weights stay as they are."""
    is_value = isinstance(operand, Tensor) and operand.dtype != torch.int64
    return operand.double() if is_value else operand


def copied(operands: Sequence[Any]) -> list[Any]:
    """For the ops that work in place."""
    return [each.clone() if isinstance(each, Tensor) else each for each in operands]


def listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]


def with_gradients(op: Op, constants: int, d_outs: Sequence[Tensor]) -> Op:
    def both(*operands: Tensor) -> tuple[Tensor, ...]:
        count = len(operands) - constants
        leaves = [operand.detach().requires_grad_() for operand in operands[:count]]
        outs = listed(op(*leaves, *operands[count:]))
        weights = [d_out.to(out.dtype) for d_out, out in zip(d_outs, outs, strict=True)]
        return *(out.detach() for out in outs), *torch.autograd.grad(outs, leaves, weights)

    return both


def as_doubles(results: Any, values: Op | None = None) -> list[Tensor]:
    doubles = [
        each.double() if isinstance(each, Tensor) else torch.tensor(each.astype(np.float64))
        for each in listed(results)
    ]
    return doubles if values is None else as_doubles(values(*doubles))


def judge(case: Case, operands: Sequence[Any], ours: Any, peers: Sequence[Op]) -> str:
    """Says what is wrong. An error within one rounding of the type always passes."""
    dtype = operands[0].dtype
    rounding = torch.finfo(dtype).eps if dtype.is_floating_point else 0
    exact = as_doubles((case.exact or peers[0])(*map(to_double, operands)))
    if case.allowed:
        bounds = [as_doubles(case.allowed(*map(to_double, operands)))]
    else:
        bounds = [as_doubles(op(*copied(operands)), case.values) for op in peers]
    found = as_doubles(ours, case.values)
    for index, (truth, *results) in enumerate(zip(exact, found, *bounds, strict=True)):
        error, *others = (float((result - truth).norm() / truth.norm()) for result in results)
        ratio = MOST_ERROR_RATIO * (1 if truth.numel() > FEW_ELEMENTS else 4)
        if not error <= max(ratio * max(others), rounding):
            return f"output {index} errs by {error:.1e}, and the peers' by {max(others):.1e}"
    return ""


def make_timer(op: Op, copies: Sequence[Sequence[Any]], is_gpu: bool) -> Timer:
    """Of one call. A run goes through the copies, as many times as fill RUN_SECONDS on a CPU."""

    def run(passes: int) -> None:
        for operands in passes * list(copies):
            op(*operands)

    passes = 1 if is_gpu else math.ceil(RUN_SECONDS / host_timer(partial(run, 1))())
    timer = (graph_timer if is_gpu else host_timer)(partial(run, passes))
    return lambda: timer() / (passes * len(copies))


def run_command(case: Case, device: str) -> dict[str, Any]:
    command = ["tilewright", "bench", *case.command, "--device", device]
    output = subprocess.run([*command, "--json"], check=True, capture_output=True).stdout
    result: dict[str, Any] = json.loads(output)[0]
    return result


def pick_interface(draw: Draw, case: Case) -> str:
    shares = {
        "PyTorch": 5,
        "PyTorch with backward": 3 * case.has_gradient,
        "NumPy": 2 * (not draw.is_gpu),
        "C, by the command": bool(case.command),
    }
    return draw.choices(list(shares), list(shares.values()))[0]


def measure(draw: Draw, case: Case, outcome: Outcome, is_timed: bool) -> Outcome:
    operands = case.operands()
    ours, peers = case.ours, {"PyTorch": case.peer, **case.other_peers}
    if outcome.interface == "PyTorch with backward":
        d_outs = [torch.randn_like(out) for out in listed(case.peer(*operands))]
        both = partial(with_gradients, constants=case.constants, d_outs=d_outs)
        ours, peers = both(ours), {name: both(op) for name, op in peers.items() if name != "NumPy"}
    convert: Callable[[Any], Any] = to_numpy if outcome.interface == "NumPy" else lambda x: x

    results = ours(*map(convert, copied(operands)))
    outcome = outcome._replace(kernel=tw.last_kernel())
    failure = judge(case, operands, results, list(peers.values()))
    if failure or not is_timed:
        return outcome._replace(failure=failure)

    size = case.bytes_read or sum(operand.nbytes for operand in operands)
    count = min(MOST_COPIES, math.ceil(COLD_BYTES / size))
    copies = [operands, *(case.operands() for _ in range(count - 1 if draw.is_gpu else 0))]
    times = {}
    if with_numpy := peers.pop("NumPy", None):
        time.sleep(SPIN_SECONDS)
        [times["NumPy"]] = medians([make_timer(with_numpy, copies, False)])
        time.sleep(SPIN_SECONDS)
    timers = [make_timer(op, copies, draw.is_gpu) for op in peers.values()]
    if outcome.interface == "C, by the command":
        peer_seconds = medians(timers)
        time.sleep(SPIN_SECONDS * (not draw.is_gpu))
        seconds = run_command(case, draw.device)["seconds"]
    else:
        timer = make_timer(ours, [list(map(convert, copy)) for copy in copies], draw.is_gpu)
        seconds, *peer_seconds = medians([timer, *timers])
    times.update(zip(peers, peer_seconds, strict=True))
    name = min(times, key=times.__getitem__)
    return outcome._replace(seconds=seconds, peer=name, peer_seconds=times[name])


def run_case(seed: int, device: str, ops: Sequence[str], is_timed: bool, number: int) -> Outcome:
    draw = Draw(seed, number, device)
    wanted = [op for op in OPS if not ops or op.__name__ in ops]
    op = draw.choices(wanted, [OPS[op] for op in wanted])[0]
    case = op(draw)
    outcome = Outcome(number, op.__name__, pick_interface(draw, case), case.label)
    torch.manual_seed(number)
    torch.backends.cudnn.allow_tf32 = False  # f32 is to mean f32 for the peer too
    try:
        return measure(draw, case, outcome, is_timed)
    except (RuntimeError, ValueError, TypeError, MemoryError, subprocess.SubprocessError) as error:
        return outcome._replace(failure=f"{type(error).__name__}: {error}".splitlines()[0])
    finally:
        if draw.is_gpu and not is_timed:
            torch.cuda.empty_cache()  # the other jobs need the memory
