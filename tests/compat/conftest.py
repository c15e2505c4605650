import sys
from pathlib import Path

import pytest
import torch

import abi

sys.path.insert(0, str(Path(__file__).parents[2] / "compat/python"))


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA device")
    return request.param


@pytest.fixture(params=["cpu", "cuda", "hip"])
def tc(request, monkeypatch):
    """A context of libtensorcore on each device."""
    if request.param != "cpu" and abi.raw(f"{request.param}_device_count") == 0:
        pytest.skip(f"there is no {request.param} device")
    monkeypatch.setenv("TENSORCORE_DEVICE", request.param)
    context = abi.Context(request.param)
    yield context
    context.close()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
