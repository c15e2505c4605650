"""accelerate(linear="fp8")."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from served import CallCounter
from tilewright.torch import accelerate, fp8_linear, restore, unserved

# Rounding both operands to e4m3 leaves a product 3.8% from the exact one.
ONE_PRODUCT = 0.05


def error(found, expected):
    return ((found.double() - expected.double()).norm() / expected.double().norm()).item()


def rounded(x):
    scales = x.abs().amax(-1, keepdim=True) / 448
    return (x * (1 / scales)).to(torch.float8_e4m3fn).double() * scales


def two_layers(device):
    return nn.Sequential(nn.Linear(96, 80), nn.ReLU(inplace=True), nn.Linear(80, 50)).to(device)


def gradients(function, inputs, d_out):
    inputs = [each.detach().requires_grad_() for each in inputs]
    return torch.autograd.grad(function(*inputs), inputs, d_out)


def test_it_multiplies_the_rounded_operands():
    x, weight, bias = torch.randn(2, 9, 111), torch.randn(37, 111), torch.randn(37)
    assert error(fp8_linear(x, weight, bias), rounded(x) @ rounded(weight).T + bias) < 1e-6


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("size", [1, 1e-23])
def test_gradients(device, is_transposed, size):
    sizes = torch.logspace(-2, 2, 150, device=device)[:, None]
    x, d_out = torch.randn(150, 111).to(device) * sizes, torch.randn(150, 72).to(device) / sizes
    weight = torch.randn(111, 72).to(device).T if is_transposed else torch.randn(72, 111).to(device)
    x[4], d_out[7], weight[3] = 0, 0, 0
    inputs = (x, weight, torch.randn(72, device=device))
    found = gradients(fp8_linear, inputs, d_out * size)
    expected = gradients(nn.functional.linear, inputs, d_out * size)
    assert max(map(error, found, expected)) < ONE_PRODUCT
    assert error(found[1][3], expected[1][3]) < 2 * ONE_PRODUCT  # a zero weight still learns
    assert not any(each.any() for each in gradients(fp8_linear, inputs, 0 * d_out))
    d_out[0, 0] = torch.inf  # a loss scaler must see this
    assert not any(each.isfinite().all() for each in gradients(fp8_linear, inputs, d_out))


def test_gradients_have_gradients(device):
    def penalty(function):
        def of(x, weight):
            return torch.autograd.grad(function(x, weight).sum(), x, create_graph=True)[0].square()

        return gradients(lambda x, weight: of(x, weight) + x, inputs, inputs[0])[1]

    inputs = (torch.randn(5, 32, device=device), torch.randn(16, 32, device=device))
    torch.testing.assert_close(penalty(fp8_linear), penalty(nn.functional.linear))


def optimiser_step(model):
    model(torch.ones(1, 96, device=model[0].weight.device)).sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()


def merge_adapter(model):
    peft = pytest.importorskip("peft", reason="needs peft")
    config = peft.LoraConfig(target_modules=["0"], init_lora_weights=False)
    peft.get_peft_model(model, config).merge_and_unload()


CHANGES = {
    "a step": optimiser_step,
    "a write through data": lambda model: model[0].weight.data.mul_(-2),
    "new data": lambda model: setattr(model[0].weight, "data", model[0].weight.data.flip(0)),
    "a merged adapter": merge_adapter,
    "loading": lambda model: model.load_state_dict(two_layers("cpu").state_dict()),
    "another type": lambda model: model.to(torch.bfloat16),
    "another device": lambda model: model.cpu(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_it_follows_each_change_of_the_weights(device, change):
    model, x = accelerate(two_layers(device), linear="fp8").eval(), torch.randn(7, 96).to(device)
    with torch.no_grad():
        model(x)
    CHANGES[change](model)
    fresh = two_layers(device).to(model[0].weight)
    fresh.load_state_dict(model.state_dict())
    x = x.to(model[0].weight)
    with torch.no_grad():
        assert torch.equal(model(x), accelerate(fresh, linear="fp8")(x))


def test_offloaded_weights_are_quantised_when_they_arrive(device):
    offloading = pytest.importorskip("accelerate", reason="needs accelerate")
    stock, x = two_layers("cpu"), torch.randn(7, 96, device=device)
    model = accelerate(offloading.cpu_offload(copy.deepcopy(stock), device), linear="fp8")
    with torch.no_grad():
        assert torch.equal(model(x), accelerate(stock.to(device), linear="fp8")(x))


def test_it_can_be_skipped_pickled_and_undone(device):
    stock, x = two_layers(device), torch.randn(7, 96, device=device)
    model = pickle.loads(pickle.dumps(accelerate(copy.deepcopy(stock), linear="fp8", skip=["2"])))
    assert list(unserved(model)) == ["2"]
    assert 0.01 < error(model(x), stock(x)) < ONE_PRODUCT
    assert model(x[:0]).shape == (0, 50)
    assert error(accelerate(model)(x), stock(x)) < 1e-5
    restore(accelerate(model, linear="fp8"))
    assert vars(model[0]).keys() == vars(stock[0]).keys()
    assert torch.equal(model(x), stock(x))
    with pytest.raises(ValueError, match="linear is 'int4'"):
        accelerate(model, linear="int4")


def test_a_layer_that_cannot_be_served_is_listed():
    with pytest.warns(UserWarning, match="1 layers are left"):
        model = accelerate(nn.Sequential(nn.Linear(8, 8).double()), linear="fp8")
    assert unserved(model) == {"0": "its weight has type torch.float64"}


def test_attention_layers_are_quantised_and_adapters_are_not(device):
    layers = {"lora_A": nn.Linear(32, 4), "attention": nn.MultiheadAttention(32, 2)}
    model, x = accelerate(nn.ModuleDict(layers).to(device), linear="fp8"), torch.ones(3, 32)
    x = x.to(device)
    with CallCounter() as counter:
        model["lora_A"](x)
        model["attention"](x, x, x, need_weights=False)
    assert (counter.calls["general_matmul"], counter.calls["quantize_rows"]) == (2, 4)


@pytest.mark.parametrize("way", ["compiled", "checkpointed"])
def test_training_under_autocast(device, way):
    model, x = accelerate(two_layers(device), linear="fp8"), torch.randn(3, 7, 96, device=device)

    def results(function):
        with torch.autocast(device, torch.bfloat16):
            y = function(x)
        return y, *torch.autograd.grad(y.square().sum(), list(model.parameters()))

    expected = results(model)
    assert [each.dtype for each in expected[:2]] == [torch.bfloat16, torch.float32]
    if way == "compiled":
        found = results(torch.compile(model, fullgraph=True, backend="aot_eager"))
    else:
        found = results(lambda x: checkpoint(model, x, use_reentrant=False))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_the_loss_tracks_that_of_float32(device):
    stock, x = two_layers(device), torch.randn(256, 96, device=device)
    target = x[:, :50].tanh()

    def train(model):
        optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
        for _ in range(20):
            loss = nn.functional.mse_loss(model(x), target)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        return loss.item()

    ours = train(accelerate(copy.deepcopy(stock), linear="fp8"))
    assert ours == pytest.approx(train(stock), rel=0.01)


def test_a_graph_sees_new_weights(cuda):
    model, x = accelerate(two_layers(cuda), linear="fp8"), torch.randn(7, 96, device=cuda)
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(x)
        with torch.cuda.graph(graph):
            y = model(x)
        model[0].weight.data.neg_()
        graph.replay()
        assert torch.equal(y, model(x))


def test_a_skipped_output_projection_keeps_its_precision(device):
    stock = nn.MultiheadAttention(32, 2, device=device)
    # The heads' result is then this bias, whatever FP8 makes of the other projections.
    nn.init.zeros_(stock.in_proj_weight)
    nn.init.normal_(stock.in_proj_bias)
    ours = accelerate(copy.deepcopy(stock), linear="fp8", skip=["out_proj"])
    inputs = [torch.randn(5, 32, device=device)] * 3
    torch.testing.assert_close(*(each(*inputs, need_weights=False)[0] for each in (ours, stock)))


def test_layers_that_the_model_keeps_in_float32_are_not_quantised(device):
    model = two_layers(device)
    model._keep_in_fp32_modules = ["0"]
    accelerate(nn.ModuleDict({"inner": model}), linear="fp8")
    for index, quantisers in ((0, 0), (2, 2)):
        with CallCounter() as counter:
            model[index](torch.randn(3, model[index].in_features, device=device))
        assert counter.calls["quantize_rows"] == quantisers
