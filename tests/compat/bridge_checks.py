"""Run by test_tensorcore_torch.py."""

import json

import pytest
import torch
from torch.autograd import forward_ad

import tensorcore_torch as bridge
from formulas import assert_near, exact, leaves


@pytest.fixture(params=[torch.float32, torch.bfloat16])
def pair(request):
    bridge.reset_execution_state()
    return torch.randn(5, 7, dtype=request.param), torch.randn(3, 7, dtype=request.param).T


def dispatches():
    return bridge.execution_state()["total_dispatches"]


def test_matmul(pair):
    a, b = pair
    assert_near(bridge.matmul(a, b), exact(a) @ exact(b))
    assert bridge.last_backend_name() == "portable_cpu"
    assert torch.equal(bridge.matmul(a[:, :0], b[:0]), a.new_zeros(5, 3))
    if a.dtype == torch.bfloat16:
        assert torch.equal(bridge.matmul_bf16(a, b), bridge.matmul(a, b))
    else:
        with pytest.raises(RuntimeError, match="bfloat16"):
            bridge.matmul_bf16(a, b)


def test_each_reason():
    x = torch.ones(2, 2)
    there = bridge.to_tensorcore(x)
    for reason, (a, b) in {
        "eligible": (there, there),
        "dtype_mismatch": (x, x.double()),
        "unsupported_dtype": (x.half(), x.half()),
        "non_strided_layout": (x, x.to_sparse()),
        "rank_mismatch": (x, x[0]),
        "shape_mismatch": (x, x[:1]),
        "unsupported_device_pair": (x, there),
        "non_contiguous_privateuse1": (there, there.T),
    }.items():
        assert bridge.matmul_eligibility(a, b)["reason"] == reason
        assert bridge.is_matmul_eligible(a, b) == (reason == "eligible")
        if reason != "eligible":
            with pytest.raises(RuntimeError, match=reason):
                bridge.matmul(a, b)
    report = bridge.matmul_eligibility(x.bfloat16(), there)
    assert [report[key] for key in ("a_dtype", "b_dtype", "b_device", "a_sizes")] == [
        "BFloat16",
        "Float",
        "tensorcore:0",
        [2, 2],
    ]


def test_the_takeover_is_opt_in_and_keeps_gradients(pair):
    a, b = (each.requires_grad_() for each in pair)
    variables = leaves(a, b)
    (expected := variables[0] @ variables[1]).sum().backward()
    assert not bridge.set_default_matmul()
    try:
        assert bridge.default_matmul_enabled()
        (product := a @ b).sum().backward()
        assert (dispatches(), bridge.execution_state()["last"]["phase"]) == (2, "backward")
        with torch.inference_mode():
            assert torch.equal(a.clone() @ b.clone(), product)
        assert dispatches() == 3
        assert_near(a[None] @ b, expected[None])
        assert bridge.execution_state()["last"]["fallback_reason"] == "rank_mismatch"
    finally:
        assert bridge.set_default_matmul(False)
    assert_near(product, expected)
    assert_near(a.grad, variables[0].grad)
    assert_near(b.grad, variables[1].grad)
    bridge.reset_execution_state()
    assert_near(a @ b, expected)
    assert bridge.execution_state()["last"] is None


def test_the_takeover_leaves_transforms_to_pytorch():
    a, b = torch.randn(2, 4, 4)
    bridge.set_default_matmul()
    try:
        assert_near(torch.func.grad(lambda x: (x @ b).sum())(a), exact(b).sum(1).expand_as(a))
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(forward_ad.make_dual(b, a) @ b).tangent
    finally:
        bridge.set_default_matmul(False)
    assert_near(tangent, exact(a) @ exact(b))
    assert bridge.execution_state()["last"]["fallback_reason"] == "transformed"


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64])
def test_integers_on_the_device_are_left_to_pytorch(dtype):
    x = torch.arange(4, dtype=dtype).view(2, 2)
    there = bridge.to_tensorcore(x)
    torch.testing.assert_close(bridge.to_cpu(there @ there), x @ x)
    assert bridge.execution_state()["last"]["backend"] == "pytorch"


def test_the_device(pair):
    a, b = (bridge.to_tensorcore(each) for each in pair)
    for product in (a @ b, bridge.matmul(a, b)):
        assert product.is_tensorcore
        assert_near(bridge.to_cpu(product), exact(pair[0]) @ exact(pair[1]))
    assert bridge.execution_state()["last"]["input_devices"] == ["tensorcore:0"] * 2
    assert dispatches() == 2
    assert torch.empty_strided((2, 3), (1, 2), device="tensorcore").stride() == (1, 2)
    assert bridge.to_cpu(torch.empty(4, device="tensorcore:0").fill_(2)).tolist() == [2] * 4
    with pytest.raises(ValueError, match="tensorcore:0"):
        torch.empty(1, device="tensorcore:1")


@pytest.mark.skipif(not hasattr(torch._C, "_acc"), reason="this PyTorch takes no guard from Python")
def test_gradients_through_the_device(pair):
    a, b = (each.requires_grad_() for each in pair)
    bridge.to_cpu(bridge.to_tensorcore(a) @ bridge.to_tensorcore(b)).sum().backward()
    assert_near(a.grad, exact(b).sum(1).expand_as(a))
    assert (dispatches(), bridge.execution_state()["last"]["phase"]) == (3, "backward")


def test_the_state_and_the_runtime():
    state = json.loads(json.dumps(torch.tensorcore.backend_state()))
    assert state == bridge.pytorch_backend_state()
    assert bridge.pytorch_backend_registered()
    assert bridge.privateuse1_backend_name() == torch.tensorcore.get_device_name() == "tensorcore"
    assert state["amp_supported_dtypes"] == ["torch.float32", "torch.bfloat16"]
    assert bridge.pytorch_amp_supported_dtypes() == torch.tensorcore.get_amp_supported_dtype()
    assert torch.tensorcore.is_available() == torch.tensorcore.supports_device_allocation() is True
    assert (state["device_count"], state["current_device"]) == (1, 0)
    assert torch.tensorcore.backend_report() == bridge.pytorch_backend_report()
    assert "module=True tensor_methods=True allocation=available" in bridge.pytorch_backend_report()
    torch.tensorcore.set_rng_state(torch.tensorcore.get_rng_state())
    torch.tensorcore.synchronize("tensorcore:0")
    with pytest.raises(ValueError, match="cpu"):
        torch.tensorcore.set_device("cpu")
