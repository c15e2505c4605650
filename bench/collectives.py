"""Times all-reduce beside torch.distributed's Gloo, and DiLoCo's rounds, on loopback."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
import typing
from collections.abc import Callable

import torch
from torch import distributed

from tilewright import dist
from tilewright.dist._diloco import Exchange

SIZES = [(4 << 10, torch.float32), (1 << 20, torch.float32), (10_000_004, torch.float32)]
SIZES += [(64 << 20, torch.float32), (64 << 20, torch.bfloat16)]


def time_all_reduce(group: dist.Group, size: int, dtype: torch.dtype) -> list[float]:
    """Median seconds of ours and of the peer's, which take turns. Each result is checked."""
    pattern = (torch.arange(size // dtype.itemsize) % 13).to(dtype)
    expected = pattern * sum(range(1, group.size + 1))
    x = torch.empty_like(pattern)
    contenders: list[Callable[[torch.Tensor], object]] = [group.all_reduce, distributed.all_reduce]
    seconds: list[list[float]] = [[], []]
    for _ in range(11 if size > 1 << 20 else 101):
        for all_reduce, times in zip(contenders, seconds, strict=True):
            torch.mul(pattern, group.rank + 1, out=x)
            group.barrier()
            start = time.perf_counter()
            all_reduce(x)
            times.append(time.perf_counter() - start)
            group.barrier()
            if not torch.equal(x, expected):
                raise SystemExit(f"{all_reduce} gave a wrong sum")
    slowest = group.all_reduce(torch.tensor(seconds), "max")
    return [statistics.median(times) for times in slowest.tolist()]


def time_round(group: dist.Group, url: str, exchange: Exchange) -> tuple[float, float]:
    """Median seconds of a round on 16 M weights, and the bytes that a worker sends for each."""
    weights = {str(layer): torch.zeros(1024, 1024) for layer in range(16)}
    change = torch.randn(1024, 1024)
    seconds = []
    with dist.DiLoCo(weights, url=url, workers=group.size, exchange=exchange) as diloco:
        for _ in range(3):
            for matrix in weights.values():
                matrix += change
            group.barrier()
            start = time.perf_counter()
            diloco.sync()
            seconds.append(time.perf_counter() - start)
        if not (weights["9"].any() and group.broadcast(weights["9"].clone()).equal(weights["9"])):
            raise SystemExit(f"the workers differ after rounds in {exchange}")
        return statistics.median(seconds), diloco.status.bytes_sent / (16 << 20)


def run_rank(rank: int, ranks: int, folder: str, what: str) -> None:
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{folder}/torch", world_size=ranks, rank=rank)
    say = print if rank == 0 else lambda *_: None
    with dist.Group(f"file://{folder}/group", rank, ranks) as group:
        for size, dtype in SIZES if what != "diloco" else []:
            ours, peer = time_all_reduce(group, size, dtype)
            times = f"{1e3 * ours:7.3f} ms, torch {1e3 * peer:7.3f} ms"
            say(f"all-reduce {size:>10,} bytes of {dtype!s:14} {times}: {peer / ours:.2f}")
        for exchange in typing.get_args(Exchange) if what != "all-reduce" else []:
            seconds, sent = time_round(group, f"file://{folder}/{exchange}", exchange)
            say(f"round of 16 M weights in {exchange:8} {seconds:.3f} s, {sent:.3f} bytes a weight")
    distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", default="both", choices=["all-reduce", "diloco", "both"])
    parser.add_argument("--ranks", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ranks = [
            multiprocessing.get_context("fork").Process(
                target=run_rank, args=(rank, options.ranks, folder, options.what)
            )
            for rank in range(options.ranks)
        ]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
    raise SystemExit(any(rank.exitcode for rank in ranks))


if __name__ == "__main__":
    main()
