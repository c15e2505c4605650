"""Tensors that are more than their memory are right or refused."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import tilewright as tw
from oracle import whole_numbers


class Tagged(torch.Tensor):
    pass


@pytest.fixture
def a(device):
    return whole_numbers(4, 4, device=device)


def test_lazy_negation(a):
    negated = torch.complex(a, a).conj().imag
    assert negated.is_neg()
    assert torch.equal(tw.matmul(a, negated, bias=negated), -(a @ a) - a)
    out = torch.complex(a, a).conj().imag
    assert torch.equal(tw.matmul(a, a, out=out), a @ a)
    with pytest.raises(TypeError, match="negated"):
        tw.pack(negated)
    with pytest.raises(TypeError, match="negated"):
        tw.matmul(negated, tw.pack(a))


def test_a_subclass_is_kept(a):
    result = tw.matmul(a, a.as_subclass(Tagged))
    assert type(result) is Tagged
    assert torch.equal(result, a @ a)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "change",
    [
        torch.Tensor.to_sparse,
        torch.Tensor.to_sparse_csr,
        lambda a: a.to("meta"),
        lambda a: torch.nested.nested_tensor([a, a]),
    ],
)
def test_a_tensor_with_no_dense_memory_is_refused(a, change):
    with pytest.raises(TypeError, match="b is a sparse, nested, quantised or meta tensor"):
        tw.matmul(a, change(a))


def test_the_result_is_an_ordinary_tensor(a):
    result = tw.matmul(a, a)
    assert result.resize_(100).numel() == 100
    with torch.inference_mode():
        assert tw.matmul(a, a, out=torch.empty_like(a)).is_inference()
    with torch.device("meta"):
        assert torch.equal(tw.matmul(a, a, out_dtype="float16"), (a @ a).half())


def test_writing_to_out_is_seen_by_autograd(a):
    saved = a.clone()
    loss = (a.clone().requires_grad_() * saved).sum()
    tw.matmul(a, a, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_is_never_dropped(a):
    leaf = a.clone().requires_grad_()
    assert tw.matmul(a, a, bias=leaf).grad_fn is not None
    with pytest.raises(RuntimeError, match="with out has no gradient"):
        tw.matmul(leaf, a, out=torch.empty_like(a))
    with pytest.raises(RuntimeError, match="with a packed b has no gradient"):
        tw.matmul(leaf, tw.pack(a))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        tw.matmul(forward_ad.make_dual(a, a), a)
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.grad(lambda x: tw.matmul(x, x).sum())(a)
    with torch.no_grad():
        assert torch.equal(tw.matmul(leaf, tw.pack(leaf)), a @ a)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "trace",
    [
        lambda f, a: make_fx(f)(a),
        lambda f, a: make_fx(f, pre_dispatch=True)(a),
        lambda f, a: make_fx(f, tracing_mode="symbolic")(a),
        lambda f, a: torch.jit.trace(f, a),
        lambda f, a: torch.func.functionalize(f),
        lambda f, a: lambda x: torch.vmap(f)(x[None])[0],
    ],
)
def test_tracers_see_the_call(a, trace):
    traced = trace(lambda x: tw.matmul(x, x), torch.zeros_like(a))
    assert torch.equal(traced(a), a @ a)


def test_a_packed_matrix_is_not_traced_as_a_constant_result(a):
    packed = tw.pack(a)
    with pytest.raises(RuntimeError, match="cannot be traced"):
        make_fx(lambda x: tw.matmul(x, packed))(a)
