import copy
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

from served import CallCounter
from tilewright.torch import accelerate, unserved

pytestmark = pytest.mark.filterwarnings("error:.*left to PyTorch")


class Renamed(nn.Linear):
    pass


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def served_calls(model, x):
    with CallCounter() as counter:
        model(x)
    return counter.calls["matmul"]


@pytest.fixture
def stock(device):
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8, bias=False), Renamed(8, 3))
    model[2].weight = model[0].weight
    return model.to(device)


@pytest.fixture
def ours(stock):
    return accelerate(copy.deepcopy(stock))


@pytest.fixture
def x(device):
    return torch.randn(2, 5, 8, device=device)


def test_in_place_with_the_same_state(stock, x):
    expected, state, parameters = stock(x), stock.state_dict(), list(stock.parameters())
    assert accelerate(accelerate(stock)) is stock
    assert served_calls(stock, x) == 3
    assert unserved(stock) == {}
    assert list(map(id, stock.parameters())) == list(map(id, parameters))
    torch.testing.assert_close(stock.state_dict(), state, rtol=0, atol=0)
    torch.testing.assert_close(stock(x), expected)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_clone_is_served_and_independent(stock, ours, x, clone):
    other = clone(ours)
    ours[0].weight.data.zero_()
    assert served_calls(other, x) == 3
    assert other[0].weight is other[2].weight
    torch.testing.assert_close(other(x), stock(x))


def test_any_change_of_weights_is_seen(stock, ours, x):
    with torch.no_grad():
        for model in (stock, ours):
            model(x)
            model[0].weight.data.mul_(2)
            model[3].weight = nn.Parameter(model[3].weight + 1)
        torch.testing.assert_close(ours(x), stock(x))


def test_training(stock, ours, x):
    for model in (stock, ours):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), stock.state_dict())


def test_to_another_type_and_back(stock, ours, x):
    with pytest.warns(UserWarning, match="float64"):
        assert torch.equal(ours.double()(x.double()), stock.double()(x.double()))
    assert len(unserved(ours)) == 3
    assert served_calls(ours.bfloat16(), x.bfloat16()) == 3


def test_autocast_serves_mixed_types(ours, x, device):
    with torch.autocast(device, torch.bfloat16):
        assert ours(x).dtype == torch.bfloat16
        assert served_calls(ours, x) == 3


def test_torch_func_is_left_to_pytorch(stock, ours, x):
    with pytest.warns(UserWarning, match="torch.func"):
        torch.testing.assert_close(torch.func.jacrev(ours)(x), torch.func.jacrev(stock)(x))


def test_compile_and_export(stock, ours, x):
    graphs = []

    def backend(module, inputs):
        graphs.append(module.code)
        return module

    torch.testing.assert_close(torch.compile(ours, backend=backend, fullgraph=True)(x), stock(x))
    exported = torch.export.export(ours, (x,))
    torch.testing.assert_close(exported.module()(x), stock(x))
    for code in (*graphs, exported.graph_module.code):
        assert code.count("torch.ops.tilewright.matmul") == 3


def test_what_cannot_be_served_is_reported():
    patched = nn.Linear(2, 2)
    patched.forward = torch.neg
    model = nn.ModuleDict(
        {
            "served": nn.Linear(2, 2),
            "own": Doubled(2, 2),
            "patched": patched,
            "fp64": nn.Linear(2, 2).double(),
            "meta": nn.Linear(2, 2, device="meta"),
            "normed": weight_norm(nn.Linear(2, 2)),
            "attention": nn.MultiheadAttention(2, 1, add_bias_kv=True),
        }
    )
    with pytest.warns(UserWarning, match="6 layers are left to PyTorch"):
        accelerate(model)
    assert set(unserved(model)) == {
        "own",
        "patched",
        "fp64",
        "meta",
        "normed",
        "attention",
    }
    assert type(model["own"]) is Doubled


def test_conv1d_of_transformers(x, device):
    utilities = pytest.importorskip("transformers.pytorch_utils", reason="needs transformers")
    layer = utilities.Conv1D(3, 8).to(device)
    nn.init.normal_(layer.bias)
    expected = layer(x)
    layer = pickle.loads(pickle.dumps(accelerate(layer)))
    assert served_calls(layer, x) == 1
    torch.testing.assert_close(layer(x), expected)


def test_layers_of_other_kinds_are_listed_on_request():
    model = accelerate(nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.BatchNorm1d(2))))
    assert unserved(model) == {}
    assert unserved(model, every_kind=True) == {"1.0": "we have no BatchNorm1d"}
