"""Evidence that our ops served a call."""

import copy
import pickle
from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tilewright.torch import accelerate, unserved


class CallCounter(TorchDispatchMode):
    """Counts our ops by name, and keeps the precision of each attention."""

    def __init__(self):
        super().__init__()
        self.calls = Counter()
        self.precisions = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "tilewright":
            self.calls[function._opname] += 1
            named = dict(zip((each.name for each in function._schema.arguments), args, strict=True))
            if function._opname == "attention":
                self.precisions.add(named["precision"])
        return function(*args, **(kwargs or {}))


def assert_served(stock, call, count):
    """call(model) gives the same results and gradients, with `count` calls of our attention."""
    ours = pickle.loads(pickle.dumps(accelerate(copy.deepcopy(stock))))
    assert unserved(ours) == {}
    torch.testing.assert_close(ours.state_dict(), stock.state_dict(), rtol=0, atol=0)
    with CallCounter() as counter:
        call(ours)
        expected = call(stock)
    assert counter.calls["attention"] == count
    actual = call(ours)
    torch.testing.assert_close(actual, expected)
    if actual.requires_grad:
        d_out = torch.randn_like(actual) / actual.numel() ** 0.5
        torch.testing.assert_close(
            torch.autograd.grad(actual, list(ours.parameters()), d_out, allow_unused=True),
            torch.autograd.grad(expected, list(stock.parameters()), d_out, allow_unused=True),
        )
