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

    Steps are counted on the parameters' device, so a CUDA graph can capture any step but the first.
    For a schedule to reach its replays, `lr` must be a float32 tensor there. `foreach`, `fused` and
    `capturable` have no effect.
    """

    max_grad_norm: float | None = None
    grad_norm: Tensor | None = None

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        max_grad_norm: float | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
        capturable: bool = False,
    ) -> None:
        if max_grad_norm is not None and not max_grad_norm > 0:
            raise ValueError(f"max_grad_norm is {max_grad_norm}; expected None or more than 0")
        options: dict[str, Any] = {"maximize": maximize, "differentiable": differentiable}
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, **options)
        _check_options(self.defaults)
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

    def state_dict(self) -> dict[str, Any]:
        """Has the counts of steps on the CPU, where torch.optim.AdamW expects them."""
        saved = super().state_dict()
        saved["state"] = {
            key: {name: value.cpu() if name == "step" else value for name, value in state.items()}
            for key, state in saved["state"].items()
        }
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads ours or torch.optim.AdamW's."""
        # The caller's hooks may replace the dict before it is loaded, and change the state after.
        loaded: list[dict[str, Any]] = []
        with (
            self.register_load_state_dict_pre_hook(lambda _, final: loaded.append(final)),
            self.register_load_state_dict_post_hook(lambda _: self._widen(*loaded), prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _widen(self, state_dict: dict[str, Any]) -> None:
        """Loads the state again in float32: PyTorch has rounded it to each parameter's type."""
        keys = chain.from_iterable(group["params"] for group in state_dict["param_groups"])
        parameters = chain.from_iterable(group["params"] for group in self.param_groups)
        for key, parameter in zip(keys, parameters, strict=True):
            for name, value in state_dict["state"].get(key, {}).items():
                exact = torch.as_tensor(value).to(parameter.device, torch.float32)
                self.state[parameter][name] = exact

    def _clipping_scale(self) -> Tensor | None:
        if self.max_grad_norm is None:
            return None
        batches = defaultdict(list)
        for group in self.param_groups:
            for _, gradient in _with_gradients(group):
                batches[gradient.device].append(gradient)
        found = [_core.gradient_norm(batch, self.max_grad_norm) for batch in batches.values()]
        if len(found) > 1:
            norms = [norm.to(found[0][0].device) for norm, _ in found]
            found = [_core.gradient_norm(norms, self.max_grad_norm)]
        if not found:
            return None
        self.grad_norm = found[0][0]
        scale: Tensor = found[0][1]
        return scale

    def _step_group(self, group: dict[str, Any], scale: Tensor | None) -> None:
        batches = defaultdict(list)
        for parameter, gradient in _with_gradients(group):
            state = self._state_of(parameter)
            kept = (state["exp_avg"], state["exp_avg_sq"], state.get("master"), state["step"])
            batches[parameter.device].append((parameter, gradient, *kept))
        lr = group["lr"]
        options = [float(x) for x in (*group["betas"], group["eps"], group["weight_decay"])]
        for device, batch in batches.items():
            is_on_gpu = isinstance(lr, Tensor) and lr.is_cuda
            rate = (lr.to(device, torch.float32).view(()), 0.0) if is_on_gpu else (None, float(lr))
            _core.adamw(batch, None if scale is None else scale.to(device), 1, *rate, *options)
            torch.autograd.graph.increment_version([entry[0] for entry in batch])
            _count([entry[-1] for entry in batch])

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        state: dict[str, Tensor] = self.state[parameter]
        lacks_master = parameter.dtype != torch.float32 and "master" not in state
        if state and not lacks_master:
            return state
        if parameter.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "a parameter has no state yet, and each replay of this CUDA graph would make it "
                "anew; expected a step before the capture"
            )
        if not state:
            state["step"] = parameter.new_zeros((), dtype=torch.float32)
            state["exp_avg"] = torch.zeros_like(parameter, dtype=torch.float32)
            state["exp_avg_sq"] = torch.zeros_like(parameter, dtype=torch.float32)
        if lacks_master:
            state["master"] = parameter.float()
        return state


def _count(steps: list[Tensor]) -> None:
    if steps[0].is_cpu:
        # A number would be made into a tensor again for each of them.
        torch._foreach_add_(steps, torch.ones_like(steps[0]), alpha=1)
    else:
        torch._foreach_add_(steps, 1)


def _with_gradients(group: dict[str, Any]) -> Iterator[tuple[Tensor, Tensor]]:
    return ((each, gradient) for each in group["params"] if (gradient := each.grad) is not None)


def _check_options(group: dict[str, Any]) -> None:
    for option in ("amsgrad", "maximize", "differentiable"):
        if group[option]:
            raise ValueError(f"a parameter group has {option}=True; expected False")
    if not group.get("decoupled_weight_decay", True):
        raise ValueError("a parameter group has decoupled_weight_decay=False; expected True")


def _check_group(group: dict[str, Any]) -> None:
    _check_options(group)
    for _, gradient in _with_gradients(group):
        if reason := _limits.tensor_bar(gradient, "a gradient"):
            raise TypeError(f"{reason}; expected plain, dense float32, float16 or bfloat16 tensors")
