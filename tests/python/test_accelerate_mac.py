"""What accelerate() does on a Mac, which any machine can pretend to be."""

import copy

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode

from served import CallCounter
from tilewright.torch import _limits, accelerate, unserved


def test_matmul_is_left_to_pytorch_and_the_norm_is_served(monkeypatch):
    monkeypatch.setattr(_limits, "IS_MAC", True)
    stock = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8))
    with pytest.warns(UserWarning, match="left to PyTorch.*on a Mac"):
        ours = accelerate(copy.deepcopy(stock))
    assert list(unserved(ours)) == ["0"]
    x = torch.randn(3, 8)
    with pytest.warns(UserWarning, match="on a Mac"), CallCounter() as counter:
        result = ours(x)
    assert counter.calls["matmul"] == 0
    assert counter.calls.total() == 1
    torch.testing.assert_close(result, stock(x))


def test_an_mps_tensor_is_left_to_pytorch():
    with FakeTensorMode():
        weight = torch.empty(8, 8, device="mps")
    assert _limits.weight_bar(weight, "its weight").startswith("its weight is on mps")


def test_a_convolution_is_listed(monkeypatch):
    monkeypatch.setattr(_limits, "IS_MAC", True)
    with pytest.warns(UserWarning, match="on a Mac"):
        assert list(unserved(accelerate(nn.Conv2d(2, 2, 1)))) == [""]
