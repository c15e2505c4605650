"""AdamW against torch.optim.AdamW."""

import copy

import pytest
import torch

from tilewright.torch import AdamW


def parameters(device, dtype=torch.float32):
    torch.manual_seed(1)
    tensors = [torch.randn(shape, device=device) for shape in [(), (0,), (111,), (40, 64)]]
    tensors.append(torch.randn(2, 3, 4, 5, device=device).to(memory_format=torch.channels_last))
    tensors.append(torch.randn(6, 10, device=device)[:, :7])
    return [each.to(dtype).requires_grad_() for each in tensors]


def train(optimiser, steps, clip=None):
    tensors = [each for group in optimiser.param_groups for each in group["params"]]
    for step in steps:
        torch.manual_seed(step)
        for each in tensors:
            each.grad = torch.randn(each.shape, device=each.device).bfloat16().to(each.dtype)
        tensors[step % len(tensors)].grad = None  # so the counts of steps drift apart
        if clip:
            torch.nn.utils.clip_grad_norm_(tensors, clip)
        optimiser.step()
    return tensors


@pytest.mark.parametrize("clip", [None, 1.0, 1e3])
def test_tracks_pytorch(device, clip):
    def groups():
        first, *others = reversed(parameters(device))
        return [{"params": [first], "weight_decay": 0.5, "lr": 0.1}, {"params": others}]

    ours = AdamW(groups(), 0.01, (0.8, 0.9), 1e-3, max_grad_norm=clip)
    stock = torch.optim.AdamW(groups(), 0.01, (0.8, 0.9), 1e-3)
    torch.testing.assert_close(train(ours, range(8)), train(stock, range(8), clip))
    torch.testing.assert_close(ours.state_dict()["state"], stock.state_dict()["state"])


def test_state_dicts_interchange(device):
    tensors = parameters(device)
    state = None
    for step, kind in enumerate([torch.optim.AdamW, AdamW, torch.optim.AdamW]):
        optimiser = kind(tensors, lr=0.1 if state is None else 5)
        if state is not None:
            optimiser.load_state_dict(state)
        train(optimiser, [step])
        state = optimiser.state_dict()
    torch.testing.assert_close(tensors, train(torch.optim.AdamW(parameters(device), 0.1), range(3)))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_master_weights_keep_small_steps_across_a_checkpoint(device, dtype):
    tensors = parameters(device, dtype)
    exact = [each.detach().float().requires_grad_() for each in tensors]
    first, second = AdamW(tensors, 1e-4), AdamW(tensors)
    train(first, range(4))
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    train(second, range(4, 8))
    masters = [second.state[each]["master"] for each in tensors]
    torch.testing.assert_close(masters, train(torch.optim.AdamW(exact, 1e-4), range(8)))
    torch.testing.assert_close(tensors, [each.to(dtype) for each in masters], rtol=0, atol=0)


def test_master_weights_follow_a_change_of_the_parameters(device):
    optimiser = AdamW(parameters(device, torch.bfloat16), 1e-4)
    for each in train(optimiser, [0]):
        each.data.fill_(7)
    assert all((each == 7).all() for each in train(optimiser, [1]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_many_tensors_and_their_norm(device, dtype):
    def many():
        sizes = [*range(1, 600), 40_000]
        return [torch.full((size,), 0.5, device=device, dtype=dtype) for size in sizes]

    ours = AdamW(many(), 0.25, max_grad_norm=1, fused=True)
    found = train(ours, [0])
    exact = torch.cat([each.grad.double() for each in found[1:]])
    torch.testing.assert_close(ours.grad_norm, exact.norm().float())
    stock = torch.optim.AdamW([each.float() for each in many()], 0.25)
    torch.testing.assert_close(found, [each.to(dtype) for each in train(stock, [0], 1)])


def test_a_cuda_graph_counts_steps_and_follows_a_schedule(cuda):
    tensors, exact = parameters(cuda), parameters(cuda)
    ours = AdamW(tensors, torch.tensor(0.1, device=cuda), max_grad_norm=1)
    stock = torch.optim.AdamW(exact, 0.1)
    for each in (*tensors, *exact):
        each.grad = each.detach().clone()
    with pytest.raises(RuntimeError, match="before the"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        ours.step()
    ours.step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        ours.step()
    torch.nn.utils.clip_grad_norm_(exact, 1)
    stock.step()
    for rate in (0.05, 0.2, 0.01):
        ours.param_groups[0]["lr"].fill_(rate)
        stock.param_groups[0]["lr"] = rate
        graph.replay()
        stock.step()
    torch.testing.assert_close(tensors, exact)


def test_refusals():
    wide = AdamW(parameters("cpu", torch.float64))
    with pytest.raises(TypeError, match=r"a gradient has type torch\.float64"):
        train(wide, [0])
    with pytest.raises(ValueError, match="amsgrad=True"):
        train(AdamW([{"params": parameters("cpu"), "amsgrad": True}]), [0])


def test_hooks_around_loading_take_effect():
    optimiser = AdamW([parameter := torch.ones(3, dtype=torch.bfloat16, requires_grad=True)])
    parameter.sum().backward()
    optimiser.step()
    saved, edited = (copy.deepcopy(optimiser.state_dict()) for _ in range(2))
    edited["state"][0]["exp_avg"].fill_(1.001)
    optimiser.register_load_state_dict_pre_hook(lambda *_: edited)
    optimiser.register_load_state_dict_post_hook(lambda it: it.state[parameter].pop("master"))
    optimiser.load_state_dict(saved)
    assert torch.equal(optimiser.state[parameter]["exp_avg"], torch.full((3,), 1.001))
    assert "master" not in optimiser.state[parameter]


def test_coupled_weight_decay_is_refused():
    optimiser = AdamW([{"params": parameters("cpu"), "decoupled_weight_decay": False}])
    with pytest.raises(ValueError, match="decoupled_weight_decay=False"):
        optimiser.step()
