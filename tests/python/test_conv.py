import copy
import json
import pickle
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import command
import tilewright as tw
from served import CallCounter
from tilewright.torch import _conv_layers, accelerate, restore, unserved

OURS = {1: tw.conv1d, 2: tw.conv2d, 3: tw.conv3d}
STOCK = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}


def channels_last(tensor):
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def with_gradients(function, inputs, **options):
    inputs = [each.detach().requires_grad_() for each in inputs]
    out = function(*inputs, **options)
    d_out = torch.randint(-2, 3, out.shape, generator=torch.Generator().manual_seed(1))
    return out, *torch.autograd.grad(out, inputs, d_out.to(out))


def error(actual, exact):
    return (actual.double() - exact).norm() / exact.norm()


@settings(max_examples=40)
@given(st.data())
def test_small_integers_give_pytorchs_values_and_gradients(device, data):
    axes = data.draw(st.integers(1, 3))
    sizes = st.lists(st.integers(1, 3), min_size=axes, max_size=axes)
    taps, stride, padding, dilation = (data.draw(sizes) for _ in range(4))
    groups, channels, filters = (data.draw(st.integers(1, 3)) for _ in range(3))
    shapes = ((2, groups * channels, *[7] * axes), (groups * filters, channels, *taps))
    inputs = [torch.randint(-2, 3, shape, device=device).float() for shape in shapes]
    inputs = [channels_last(each) if data.draw(st.booleans()) else each for each in inputs]
    inputs.append(torch.randint(-2, 3, (groups * filters,), device=device).float())
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    exact = with_gradients(STOCK[axes], [each.double().cpu() for each in inputs], **options)
    actual = with_gradients(OURS[axes], inputs, **options)
    torch.testing.assert_close([each.double().cpu() for each in actual], exact, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_errors_against_fp64_are_level_with_pytorchs(device, dtype):
    shapes = ((4, 64, 20, 20), (48, 64, 3, 3), (48,))
    inputs = [torch.randn(shape, device=device).to(dtype) for shape in shapes]
    exact = with_gradients(functional.conv2d, [each.double() for each in inputs], padding=1)
    stock = with_gradients(functional.conv2d, inputs, padding=1)
    ours = with_gradients(tw.conv2d, inputs, padding=1)
    for actual, theirs, expected in zip(ours, stock, exact, strict=True):
        assert actual.dtype == dtype
        assert error(actual, expected) <= 1.5 * error(theirs, expected)


def test_numpy_arrays_keep_their_layout_and_may_lack_a_batch():
    x, weight = torch.randn(2, 4, 6, 5), torch.randn(3, 4, 2, 3)
    expected = functional.conv2d(functional.pad(x, (1, 1, 2, 0)), weight).numpy()
    padding = [(2, 0), 1]
    last = tw.conv2d(channels_last(x).numpy(), weight.numpy(), padding=padding)
    assert last.transpose(0, 2, 3, 1).flags.c_contiguous
    np.testing.assert_allclose(last, expected, atol=1e-5)
    out = np.empty_like(expected[0])
    assert tw.conv2d(x.numpy()[0], weight.numpy(), padding=padding, out=out) is out
    np.testing.assert_allclose(out, expected[0], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": (1, 1, 1)}, "one for each of 2 axes"),
        ({"stride": 0}, r"stride\[0\] is 0"),
        ({"padding": "full"}, "'valid' or 'same'"),
        ({"padding": "same", "stride": 2}, "expected 1 with a padding of 'same'"),
        ({"dilation": 9}, "the window's 19"),
        ({"groups": 3}, "groups is 3"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        tw.conv2d(torch.ones(1, 4, 5, 5), torch.ones(4, 4, 3, 3), **options)


def test_a_wrong_number_of_axes_is_named():
    with pytest.raises(ValueError, match="x has 5 axes; expected 4"):
        tw.conv2d(np.ones((1, 1, 2, 2, 2), "f"), np.ones((1, 1, 1, 1, 1), "f"))


@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
def test_opcheck(device, layout):
    x = layout(torch.randn(2, 4, 6, 5, device=device)).requires_grad_()
    weight = torch.randn(6, 2, 3, 2, device=device, requires_grad=True)
    bias = torch.randn(6, device=device, requires_grad=True)
    steps = [2, 1, 1, 1, 1, 0, 1, 2]
    torch.library.opcheck(torch.ops.tilewright.conv, (x, weight, bias, steps, 2, None))
    inputs = [each.detach() for each in (x, weight, bias)]
    d_out = torch.ops.tilewright.conv(*inputs, steps, 2, None)
    arguments = (*inputs, d_out, steps, 2, None, [True] * 3)
    torch.library.opcheck(torch.ops.tilewright.conv_backward, arguments)


def test_autocast_lowers_the_operands_and_keeps_float32_gradients(device):
    inputs = [torch.randn(shape, device=device) for shape in ((2, 8, 9), (4, 8, 3), (4,))]
    with torch.autocast(device, torch.bfloat16):
        actual = with_gradients(tw.conv1d, inputs)
        expected = with_gradients(functional.conv1d, inputs)
    assert [each.dtype for each in actual] == [torch.bfloat16, *[torch.float32] * 3]
    torch.testing.assert_close(actual, expected, rtol=0.02, atol=0.1)


def test_a_gradient_penalty_can_be_differentiated():
    def penalty(function, x, weight):
        out = function(x, weight, stride=2, padding=(1, 0))
        return torch.autograd.grad(out.square().sum(), x, create_graph=True)[0]

    inputs = [torch.randn(2, 3, 6, 6), torch.randn(4, 3, 3, 3) / 5]
    actual = with_gradients(lambda *tensors: penalty(tw.conv2d, *tensors), inputs)
    expected = with_gradients(lambda *tensors: penalty(functional.conv2d, *tensors), inputs)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


class Causal(nn.Conv1d):
    def forward(self, x):
        return super().forward(functional.pad(x, (2, 0)))


class Standardised(nn.Conv2d):
    def forward(self, x):
        return functional.conv2d(x, self.weight - self.weight.mean())


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv1d(4, 6, 4, padding="same", dilation=3),
        lambda: nn.Conv2d(4, 4, 3, stride=2, padding=1, groups=4, bias=False),
        lambda: nn.Conv2d(4, 6, (2, 3), padding="same", padding_mode="reflect"),
        lambda: nn.Conv2d(4, 6, 3, padding=(1, 2), padding_mode="circular"),
        lambda: nn.Conv3d(4, 2, 3, padding=1, padding_mode="replicate"),
        lambda: nn.Conv3d(4, 2, 2, padding="valid"),
        lambda: Causal(4, 6, 3),
    ],
)
def test_accelerated_layers_match(make):
    stock = make()
    ours = pickle.loads(pickle.dumps(accelerate(copy.deepcopy(stock))))
    assert unserved(ours) == {}
    x = torch.randn(2, 4, *[7] * len(stock.kernel_size))
    with CallCounter() as counter:
        torch.testing.assert_close(ours(x[0]), stock(x[0]))
    assert counter.calls == {"conv": 1}
    torch.testing.assert_close(with_gradients(ours, [x]), with_gradients(stock, [x]))
    assert type(restore(ours)) is type(stock)


@pytest.mark.parametrize("weight_layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(("channels", "taps"), [(1, 1), (1, 3), (4, 1), (4, 3)])
def test_a_layers_result_has_pytorchs_layout(weight_layout, channels, taps):
    flat = nn.Conv1d(channels, 6, taps), torch.randn(2, 7, channels).transpose(1, 2)
    layer = nn.Conv2d(channels, 6, taps).to(memory_format=weight_layout)
    x = torch.randn(2, channels, 7, 7)
    images = (x, x[0], x.mT, channels_last(x), channels_last(x).mT, channels_last(x)[..., ::2])
    for stock, input in (flat, *((layer, each) for each in images)):
        assert accelerate(copy.deepcopy(stock))(input).stride() == stock(input).stride()


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="needs PyTorch 2.9")
@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_pytorchs_newer_switch_for_tf32_is_read(request, precision):
    switch = torch.backends.cudnn.conv
    request.addfinalizer(partial(setattr, switch, "fp32_precision", switch.fp32_precision))
    switch.fp32_precision = precision

    def allowed(x):
        return x + _conv_layers._allows_tf32()

    for function in (allowed, torch.compile(allowed, fullgraph=True, backend="eager")):
        assert function(torch.zeros(())) == (precision == "tf32")


def test_layers_that_cannot_be_served_are_listed():
    model = nn.Sequential(Standardised(2, 2, 1), nn.Conv2d(2, 2, 1, dtype=torch.float64))
    with pytest.warns(UserWarning, match="2 layers are left"):
        accelerate(model)
    assert unserved(model) == {
        "0": "it has a forward() of its own",
        "1": "its weight has type torch.float64",
    }


def test_an_accelerated_network_compiles_whole(device):
    stock = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(True), nn.Conv2d(8, 4, 1, 2))
    stock.to(device, memory_format=torch.channels_last)
    ours = torch.compile(accelerate(copy.deepcopy(stock)), fullgraph=True, backend="aot_eager")
    x = torch.randn(2, 3, 8, 8, device=device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        torch.testing.assert_close(with_gradients(ours, [x]), with_gradients(stock, [x]))


def test_float32_is_left_to_tf32_while_that_is_allowed(cuda):
    stock = nn.Conv2d(32, 32, 3, device=cuda)
    with pytest.warns(UserWarning, match="1 layers are left.*TF32"):
        ours = accelerate(copy.deepcopy(stock))
    x = torch.randn(2, 32, 8, 8, device=cuda)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=True):
        with pytest.warns(UserWarning, match="TF32"):
            assert torch.equal(ours(x), stock(x))
        compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
        assert torch.equal(compiled(x), stock(x))
        with torch.autocast(cuda), CallCounter() as counter:
            ours(x)
    assert counter.calls == {"conv": 1}


def test_the_command_checks_and_times_each_pass():
    arguments = ["bench", "conv", "2", "8", "9", "9", "--device", "cpu", "--stride", "1,2"]
    rows = json.loads(command.run(*arguments, "--bias", "--backward", "--json"))
    assert [row["outputs"] for row in rows] == [["out"], ["d_x"], ["d_weight", "d_bias"]]
    assert all(row["passed"] and row["seconds"] > 0 for row in rows)
    assert "groups is 3" in command.run(*arguments, "--groups", "3", status=1)
