"""Attention with PyTorch's generator, autocast, torch.compile and CUDA graphs."""

from functools import partial

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import tilewright as tw
import tilewright.torch
from attention_oracle import assert_rounded, formula, operands
from tilewright._attention import Options

dropping = partial(tw.attention, dropout_p=0.25)
assert_same = partial(torch.testing.assert_close, rtol=0, atol=0)


def assert_opcheck(op, *arguments):
    assert set(torch.library.opcheck(op.default, arguments).values()) == {"SUCCESS"}


def test_dropout_and_its_gradient_drop_the_same_weights(device):
    q, k, _ = operands(device, grad=True)
    v = torch.eye(53, device=device).expand(2, 2, 53, 53).requires_grad_()  # out is the weights
    out = dropping(q, k, v)
    assert (out == 0).float().mean().item() == pytest.approx(0.25, abs=0.02)
    exact = formula(q, k, v)[0] * (out != 0) / 0.75
    assert_rounded(out, exact)
    assert_rounded(*(torch.autograd.grad(x.square().sum(), (q, k)) for x in (out, exact)))


def test_dropout_follows_the_seed(device):
    inputs = operands(device)
    torch.manual_seed(1)
    first, second = dropping(*inputs), dropping(*inputs)
    torch.manual_seed(1)
    assert torch.equal(dropping(*inputs), first)
    assert not torch.equal(first, second)
    halves = torch.tensor([5, -1], dtype=torch.int32, device=device)
    assert torch.equal(dropping(*inputs, seed=halves), dropping(*inputs, seed=2**64 - 2**32 + 5))


@pytest.mark.parametrize("reentrant", [False, True])
def test_dropout_under_checkpointing(device, reentrant):
    gradients = []
    for function in (dropping, partial(checkpoint, dropping, use_reentrant=reentrant)):
        torch.manual_seed(1)
        inputs = operands(device, grad=True)
        function(*inputs).square().sum().backward()
        gradients.append([x.grad for x in inputs])
    assert_same(*gradients)


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_autocast(device, backend):
    inputs = operands(device, grad=True)
    attend = (
        torch.compile(tw.attention, backend=backend, fullgraph=True) if backend else tw.attention
    )
    with torch.autocast(device, torch.bfloat16):
        actual = attend(*inputs)
    expected = tw.attention(*(x.bfloat16() for x in inputs))
    assert_same(*((x, torch.autograd.grad(x.sum(), inputs)) for x in (actual, expected)))


def test_opcheck_of_attention(device):
    q, k, v = operands(device, grad=True)
    q = q.detach().transpose(1, 2).contiguous().transpose(1, 2).requires_grad_()
    options = Options(mask=torch.randn(37, 53, device=device), causal=True, dropout_p=0.1, seed=3)
    assert_opcheck(torch.ops.tilewright.attention, q, k, v, *options, None)
    with torch.no_grad():
        out, lse = torch.ops.tilewright.attention(q, k, v, *options, None)
    saved = (x.detach() for x in (out, lse, q, k, v))
    assert_opcheck(torch.ops.tilewright.attention_backward, -out, None, *saved, *options, None)


def test_opcheck_of_append(device):
    options = Options(key_lengths=torch.tensor([9, 53], dtype=torch.int32, device=device))
    arguments = *operands(device, queries=1), *operands(device, keys=1)[1:], *options, None
    assert_opcheck(torch.ops.tilewright.attention_append, *arguments)


def test_opcheck_of_merge(device):
    shapes = [(2, 3, 5, 8), (2, 3, 5)] * 2
    parts = (torch.randn(shape, device=device, requires_grad=True) for shape in shapes)
    assert_opcheck(torch.ops.tilewright.merge_attention, *parts)


def test_compile_with_gradients_and_changing_sizes(device):
    def network(q, k, v):
        return tw.attention(q.transpose(1, 2), k, v, True, window=(k.shape[2] // 2, None))

    compiled = torch.compile(network, fullgraph=True, dynamic=True)
    for queries in (5, 19):
        inputs = operands(device, queries=queries, keys=queries + 4, grad=True)
        inputs[0] = inputs[0].detach().transpose(1, 2).contiguous().requires_grad_()
        actual, expected = compiled(*inputs), network(*inputs)
        d_out = torch.randn_like(expected)
        assert_same(*((x, torch.autograd.grad(x, inputs, d_out)) for x in (actual, expected)))


def test_compiled_dropout_is_new_for_each_use(device):
    def twice(q, k, v):
        return tw.attention(q, k, v, dropout_p=0.5), tw.attention(q, k, v, dropout_p=0.5)

    compiled = torch.compile(twice, backend="aot_eager", fullgraph=True)
    inputs = operands(device, grad=True)
    outs = torch.stack([*compiled(*inputs), *compiled(*inputs)])
    assert len(outs.detach().unique(dim=0)) == 4


def test_compile_with_a_changing_seed():
    inputs = operands("cpu")
    compiled = torch.compile(tw.attention, backend="eager", fullgraph=True)
    for seed in range(3):
        assert torch.equal(
            compiled(*inputs, dropout_p=0.25, seed=seed), dropping(*inputs, seed=seed)
        )


def test_a_graph_replays_on_new_values_with_new_dropout(cuda):
    inputs = operands(cuda, torch.bfloat16)
    tw.attention(*inputs), dropping(*inputs)  # compiles
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out, dropped = tw.attention(*inputs), dropping(*inputs)
    inputs[0].neg_()
    graph.replay()
    first = dropped.clone()
    graph.replay()
    assert_rounded(out, formula(*inputs)[0])
    assert not torch.equal(first, dropped)
