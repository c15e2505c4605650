"""How the Python benchmarks time a piece of work."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch

Work = Callable[[], object]
Timer = Callable[[], float]  # runs its work once, and returns the seconds

ROUNDS = 9


def host_timer(work: Work) -> Timer:
    work()

    def timer() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return timer


def event_timer(work: Work, head_start: int = 4_000_000) -> Timer:
    """Times GPU work between events. The GPU first idles for `head_start` cycles, while the host
    queues the work."""
    work()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)

    def timer() -> float:
        torch.cuda.synchronize()
        torch.cuda._sleep(head_start)
        start.record()
        work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    return timer


def graph_timer(work: Work) -> Timer:
    """Times replays of a CUDA graph, which leaves out the host's cost of launching."""
    work()  # compiles and loads what the capture needs
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return event_timer(graph.replay, head_start=200_000)


def medians(timers: Sequence[Timer]) -> list[float]:
    """Each timer's median. They take turns, so that drifting clocks and bandwidth hit all alike."""
    rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]
