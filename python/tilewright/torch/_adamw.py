"""AdamW as a PyTorch optimiser."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.optim.optimizer import ParamsT

from tilewright import _core
from tilewright.torch import _limits


class AdamW(torch.optim.AdamW):
    """torch.optim.AdamW in one pass over memory. Their state_dicts interchange.

    A float16 or bfloat16 parameter gets float32 moments and a float32 master copy, which follows
    any change that is made to the parameter.

    With `max_grad_norm`, each step takes the gradients as clip_grad_norm_ would leave them, but
    does not change them; `grad_norm` is then their norm before clipping.
    """

    max_grad_norm: float | None = None
    grad_norm: Tensor | None = None

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        max_grad_norm: float | None = None,
    ) -> None:
        if max_grad_norm is not None and not max_grad_norm > 0:
            raise ValueError(f"max_grad_norm is {max_grad_norm}; expected None or more than 0")
        super().__init__(params, lr, betas, eps, weight_decay)
        self.max_grad_norm = max_grad_norm

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "max_grad_norm": self.max_grad_norm}

    @_disable_dynamo  # unlike torch.compiler.disable, it does not import the compiler at once
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Takes one step, and returns what `closure` does."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                _check_group(group)
            scale = self._clipping_scale()
            for group in self.param_groups:
                self._step_group(group, scale)
        return loss

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads ours or torch.optim.AdamW's."""
        super().load_state_dict(state_dict)
        # PyTorch has rounded the state to each parameter's type.
        keys = chain.from_iterable(group["params"] for group in state_dict["param_groups"])
        parameters = chain.from_iterable(group["params"] for group in self.param_groups)
        for key, parameter in zip(keys, parameters, strict=True):
            for name, value in state_dict["state"].get(key, {}).items():
                device = "cpu" if name == "step" else parameter.device
                self.state[parameter][name] = torch.as_tensor(value).to(device, torch.float32)

    def _clipping_scale(self) -> Tensor | None:
        gradients = [grad for group in self.param_groups for _, grad in _with_gradients(group)]
        if self.max_grad_norm is None or not gradients:
            return None
        norms = torch._foreach_norm(gradients, 2, dtype=torch.float32)
        norm = torch.linalg.vector_norm(torch.stack([each.to(norms[0].device) for each in norms]))
        self.grad_norm = norm
        scale: Tensor = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        return scale

    def _step_group(self, group: dict[str, Any], scale: Tensor | None) -> None:
        batches = defaultdict(list)
        for parameter, gradient in _with_gradients(group):
            state = self._state_of(parameter)
            tensors = (parameter, gradient, state["exp_avg"], state["exp_avg_sq"])
            batches[parameter.device, state["step"].item()].append((*tensors, state.get("master")))
        options = [
            float(x) for x in (group["lr"], *group["betas"], group["eps"], group["weight_decay"])
        ]
        for (device, step), batch in batches.items():
            _core.adamw(batch, None if scale is None else scale.to(device), int(step) + 1, *options)
            parameters = [tensors[0] for tensors in batch]
            torch.autograd.graph.increment_version(parameters)
            torch._foreach_add_([self.state[each]["step"] for each in parameters], 1)

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        state: dict[str, Tensor] = self.state[parameter]
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32, device="cpu")
            state["exp_avg"] = torch.zeros_like(parameter, dtype=torch.float32)
            state["exp_avg_sq"] = torch.zeros_like(parameter, dtype=torch.float32)
        if parameter.dtype != torch.float32 and "master" not in state:
            state["master"] = parameter.float()
        return state


def _with_gradients(group: dict[str, Any]) -> Iterator[tuple[Tensor, Tensor]]:
    return ((each, gradient) for each in group["params"] if (gradient := each.grad) is not None)


def _check_group(group: dict[str, Any]) -> None:
    for option in ("amsgrad", "maximize", "differentiable"):
        if group[option]:
            raise ValueError(f"a parameter group has {option}=True; expected False")
    for _, gradient in _with_gradients(group):
        if reason := _limits.tensor_bar(gradient, "a gradient"):
            raise TypeError(f"{reason}; expected plain, dense float32, float16 or bfloat16 tensors")
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise RuntimeError("AdamW counts its steps on the host, so a CUDA graph cannot capture it")
