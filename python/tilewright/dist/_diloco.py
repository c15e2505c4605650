"""DiLoCo on any arrays. tilewright.torch.DiLoCo builds on it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from tilewright import _core
from tilewright.dist._meeting import closer, from_environment, index_of, meeting

OuterOptimizer = Literal["nesterov", "sgd", "adam"]
Exchange = Literal["fp32", "fp16", "fp8", "top_k", "low_rank", "sign"]
Self = TypeVar("Self", bound="DiLoCo")


class Status(NamedTuple):
    """Where a DiLoCo worker stands."""

    rounds: int  # that the shared weights have had
    steps: int  # the inner steps in those rounds, and this worker's since
    is_exchanging: bool
    # Of the last round:
    workers: int
    contributors: int
    contributed: bool  # not if this worker joined, came too late, or had Inf or NaN
    seconds: float
    bytes_sent: int
    # Of all its rounds:
    total_bytes_sent: int


def _option(name: str, given: float | None, default: float, is_used: bool) -> float:
    if given is not None and not is_used:
        raise ValueError(f"{name} is {given}, but this outer_optimizer and exchange do not use it")
    return default if given is None else given


class DiLoCo:
    """One worker of a run, which trains `parameters` in place. Call step() after each inner step.

    Returns once `workers` have met at `url` or in `store`, or once a running run has let it in.
    The parameters are then the run's. `checkpoint` is a file of this worker's own: it is restored
    first if it exists, and saved after each round. docs/diloco.md explains the other arguments.
    """

    def __init__(
        self,
        parameters: Mapping[str, Any],
        *,
        inner_steps: int = 100,
        outer_lr: float | None = None,
        outer_momentum: float | None = None,
        outer_optimizer: OuterOptimizer = "nesterov",
        outer_beta2: float | None = None,
        outer_eps: float | None = None,
        exchange: Exchange = "fp32",
        top_k_fraction: float | None = None,
        low_rank: int | None = None,
        overlap_steps: int = 0,
        url: str | None = None,
        store: Any = None,
        address: str | None = None,
        rank: int | None = None,
        workers: int | None = None,
        least_workers: int = 1,
        timeout: float = 60,
        patience: float = 600,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        if outer_lr is None and outer_optimizer == "adam":
            raise ValueError("outer Adam needs an outer_lr, about as large as a weight's change")
        self._worker = _core.create_diloco(
            meeting(url, store, address, timeout),
            from_environment(rank, "RANK", -1),
            from_environment(workers, "WORLD_SIZE", least_workers),
            least_workers,
            patience,
            inner_steps,
            overlap_steps,
            index_of(outer_optimizer, get_args(OuterOptimizer), "outer_optimizer"),
            (1.0 if outer_optimizer == "sgd" else 0.7) if outer_lr is None else outer_lr,
            _option("outer_momentum", outer_momentum, 0.9, outer_optimizer != "sgd"),
            _option("outer_beta2", outer_beta2, 0.999, outer_optimizer == "adam"),
            _option("outer_eps", outer_eps, 1e-8, outer_optimizer == "adam"),
            index_of(exchange, get_args(Exchange), "exchange"),
            _option("top_k_fraction", top_k_fraction, 0.01, exchange == "top_k"),
            _option("low_rank", low_rank, 8, exchange == "low_rank"),
        )
        self._close = closer(self, self._worker)
        self._checkpoint = checkpoint
        self._shapes = {name: tuple(array.shape) for name, array in parameters.items()}
        try:
            for name, array in parameters.items():
                self._worker.set_parameter(name, array)
            if checkpoint is not None and Path(checkpoint).exists():
                self._worker.load(os.fsencode(checkpoint))
            self._worker.join()
            if checkpoint is not None:
                self._worker.save(os.fsencode(checkpoint))
        except BaseException:
            self._close()
            raise
        self._saved_rounds = self.status.rounds

    def step(self) -> None:
        """Counts an inner step, and holds a round if one is due."""
        self._worker.step()
        self._keep_checkpoint()

    def sync(self) -> None:
        """Holds a round now, after which the parameters are the shared weights."""
        self._worker.sync()
        self._keep_checkpoint()

    @property
    def status(self) -> Status:
        return Status(*self._worker.describe())

    def shared_weights(self) -> dict[str, NDArray[np.float32]]:
        """A copy of the weights that all workers hold bit for bit."""
        weights = {name: np.empty(shape, np.float32) for name, shape in self._shapes.items()}
        for name, array in weights.items():
            self._worker.read_shared(name, array)
        return weights

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves the shared state and this worker's parameters, but not its inner optimiser."""
        self._worker.save(os.fsencode(path))

    def load(self, path: str | os.PathLike[str]) -> None:
        """In the next round, all workers take the state that has had the most rounds."""
        self._worker.load(os.fsencode(path))

    def close(self) -> None:
        """Leaves the run, so that the others need not wait. Python's exit does that too."""
        self._close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _keep_checkpoint(self) -> None:
        if self._checkpoint is not None and (rounds := self.status.rounds) != self._saved_rounds:
            self.save(self._checkpoint)
            self._saved_rounds = rounds
