"""DiLoCo for a PyTorch model and its optimiser."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch

from tilewright import dist


class DiLoCo(dist.DiLoCo):
    """Makes this process a worker of a DiLoCo run: from here on, optimizer.step() holds the rounds.

    Under torchrun it needs no more. As plain Python, give `url`, and `workers` to start with. The
    options are those of tilewright.dist.DiLoCo. Only parameters that require gradients are shared.
    """

    def __init__(
        self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, **options: Any
    ) -> None:
        # A worker that compiles its model must still agree with one that does not.
        self._parameters = {
            name.replace("_orig_mod.", ""): parameter
            for name, parameter in model.named_parameters()
            if parameter.requires_grad
        }
        self._places = {name: _place_of(one) for name, one in self._parameters.items()}
        with self._writing():
            views = {name: parameter.detach() for name, parameter in self._parameters.items()}
            super().__init__(views, **options)
        hook = torch.compiler.disable(lambda *_: self.step())
        self._hook = optimizer.register_step_post_hook(hook)

    def step(self) -> None:
        """optimizer.step() calls this."""
        with self._writing():
            super().step()

    def sync(self) -> None:
        with self._writing():
            super().sync()

    def save(self, path: str | os.PathLike[str]) -> None:
        self._follow_moves()
        super().save(path)

    def load(self, path: str | os.PathLike[str]) -> None:
        with self._writing():
            super().load(path)

    def close(self) -> None:
        self._hook.remove()
        super().close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Autograd, and whatever caches a weight, must learn that the library has written it."""
        self._follow_moves()
        try:
            yield
        finally:
            torch.autograd.graph.increment_version(self._parameters.values())

    def _follow_moves(self) -> None:
        """model.to() gives a parameter new memory."""
        for name, parameter in self._parameters.items():
            if (place := _place_of(parameter)) != self._places[name]:
                self._worker.set_parameter(name, parameter.detach())
                self._places[name] = place


def _place_of(parameter: torch.Tensor) -> tuple[object, ...]:
    return parameter.data_ptr(), parameter.dtype, parameter.stride()
