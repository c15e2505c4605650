"""tilewright.torch.DiLoCo, and tensors on each device."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import tilewright as tw
from places import free_port, together


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA device")
    return request.param


def models(count):
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(2, 3, 2), torch.nn.Flatten(), torch.nn.Linear(12, 1)
    )
    model[2].bias.requires_grad_(False)
    return [copy.deepcopy(model) for _ in range(count)]


def train(model, optimizer, seed):
    x = torch.randn(5, 2, 3, 3, generator=torch.Generator().manual_seed(seed))
    model(x.to(model[0].weight.device)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


def weights_of(model):
    return torch.cat([parameter.detach().cpu().flatten() for parameter in model.parameters()])


def test_one_line_makes_a_worker(url, device):
    """With one inner step of SGD and outer SGD, DiLoCo is data parallelism."""
    *workers, alone = models(3)
    workers[0].to(device, memory_format=torch.channels_last)
    optimizers = [torch.optim.SGD(model.parameters(), 0.1) for model in workers]

    def body(rank):
        model, optimizer = workers[rank], optimizers[rank]
        options = {"url": url, "workers": 2, "outer_optimizer": "sgd"}
        with tw.torch.DiLoCo(model, optimizer, inner_steps=1, **options) as diloco:
            for step in range(4):
                train(model, optimizer, 2 * step + rank)
                model[0].bias.data = model[0].bias.data.clone()  # as model.to() would
            assert sorted(diloco.shared_weights()) == ["0.bias", "0.weight", "2.weight"]
        result = weights_of(model)
        train(model, optimizer, 0)
        return result

    with torch.backends.cudnn.flags(enabled=False):  # it would convolve in TF32
        first, second = together(2, body)
    assert torch.equal(first, second)
    for step in range(4):
        copies = [copy.deepcopy(alone) for _ in range(2)]
        for rank, model in enumerate(copies):
            train(model, torch.optim.SGD(model.parameters(), 0.1), 2 * step + rank)
        mean = (weights_of(copies[0]) + weights_of(copies[1])) / 2
        torch.nn.utils.vector_to_parameters(mean, alone.parameters())
    torch.testing.assert_close(first, weights_of(alone))


def test_autograd_learns_of_a_round():
    (model,) = models(1)
    diloco = tw.torch.DiLoCo(model, torch.optim.SGD(model.parameters(), 0.1))
    loss = model(torch.ones(1, 2, 3, 3)).sum()
    diloco.sync()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_torchs_store_and_tensors_through_the_host(network, device):
    store = torch.distributed.HashStore()

    def body(rank):
        with tw.dist.Group(store=store, rank=rank, size=2, nccl=False) as group:
            x = torch.arange(12, dtype=torch.bfloat16, device=device).view(4, 3)
            group.all_reduce(x.T[::2])
            return group.all_gather(group.reduce_scatter(x, "max"))

    expected = torch.arange(12.0).view(4, 3) * torch.tensor([2, 1, 2])
    for result in together(2, body):
        assert result.device.type == device
        assert torch.equal(result.float().cpu(), expected)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_nccl_follows_the_stream(network, device):
    with tw.dist.Group() as group, torch.cuda.stream(torch.cuda.Stream()):
        for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.int8, torch.int64):
            for op in ("sum", "max", "min", "mean" if dtype.is_floating_point else "sum"):
                torch.cuda._sleep(1_000_000)
                x = torch.arange(100, device=device).to(dtype)
                got = group.all_gather(group.reduce_scatter(group.all_reduce(x, op), op))
                assert tw.last_kernel() == "nccl"
                assert group.broadcast(got).tolist() == list(range(100))


def test_tiers_hold_tensors(device, tmp_path):
    x = torch.randn(3, 1_000_001, device=device)
    tiers = tw.dist.Tiers(device, folder=tmp_path, device_bytes=2 * x.nbytes, host_bytes=x.nbytes)
    stored = [tiers.put((x + n).T, recompute=lambda n=n: (x + n).T) for n in range(4)]
    assert [one.tier for one in stored] == ["disk", "host", "device", "device"]
    stored[2].discard()
    stored[3].move("disk")
    for number, one in enumerate(stored):
        assert torch.equal(one.get(), (x + number).T)


@pytest.mark.long
def test_the_example_under_torchrun(network):
    example = Path(__file__).parents[2] / "examples" / "train_diloco.py"
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    output = subprocess.check_output(
        [*launcher, "--master-addr=127.0.0.1", f"--master-port={free_port()}", example],
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        text=True,
        timeout=600,
    )
    last = [line for line in output.splitlines() if line.startswith("round 8:")]
    assert len(last) == 2
    assert last[0] == last[1]
    assert "2 workers" in last[0]
