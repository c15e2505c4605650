"""Each option of tw.attention reaches the library, and its gradients come back."""

import itertools
import math

import pytest
import torch

import tilewright as tw
from attention_oracle import assert_rounded, formula, operands

OPTIONS = {
    "plain": lambda: {},
    "causal": lambda: {"causal": True, "scale": 0.3},
    "top left": lambda: {"causal": True, "alignment": "top_left"},
    "window": lambda: {"window": (5, 2), "sink_tokens": 3},
    "open window": lambda: {"window": (None, 4)},
    "alibi and cap": lambda: {"alibi_slopes": torch.rand(4), "soft_cap": 2.0},
    "bool mask": lambda: {"mask": torch.rand(2, 1, 37, 53) < 0.05},
    "float mask": lambda: {"mask": torch.randn(37, 53)},
    "block mask": lambda: {"block_mask": torch.rand(4, 3, 2) < 0.6, "block_size": (16, 32)},
    "lengths": lambda: {"key_lengths": integers([0, 45]), "causal": True},
}


def integers(values, device="cpu"):
    return torch.tensor(values, dtype=torch.int32, device=device)


def with_gradients(function, inputs, **options):
    """out, lse, and the gradients of a loss that reads both."""
    out, lse = function(*inputs, **options)
    generator = torch.Generator().manual_seed(1)
    d_out, d_lse = (torch.randn(x.shape, generator=generator).bfloat16().to(x) for x in (out, lse))
    return out, lse, *torch.autograd.grad((out, lse), inputs, (d_out, d_lse))


def ours(*inputs, **options):
    return tw.attention(*inputs, **options, return_lse=True)


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_options_with_gradients(device, dtype, case):
    inputs = operands(device, dtype, grad=True)
    options = {
        name: value.to(device) if torch.is_tensor(value) else value
        for name, value in OPTIONS[case]().items()
    }
    actual = with_gradients(ours, inputs, **options)
    assert_rounded(actual, with_gradients(formula, inputs, **options))
    with torch.device(device):  # any mode sends calls through the dispatcher
        dispatched = ours(*inputs, **options)
    torch.testing.assert_close(dispatched, actual[:2], rtol=0, atol=0)


def test_one_number_is_a_window_on_both_sides(device):
    inputs = operands(device)
    assert_rounded(tw.attention(*inputs, window=3), formula(*inputs, window=(3, 3))[0])


def test_gradient_of_lse_alone(device):
    inputs = operands(device, grad=True)
    actual, exact = (torch.autograd.grad(f(*inputs)[1].sum(), inputs[:2]) for f in (ours, formula))
    assert_rounded(actual, exact)


def test_results_keep_a_tokens_first_layout(device):
    q, k, v = operands(device)
    inputs = [x.transpose(1, 2).contiguous().transpose(1, 2).requires_grad_() for x in (q, k, v)]
    out, _, *gradients = actual = with_gradients(ours, inputs)
    assert all(x.transpose(1, 2).is_contiguous() for x in (out, *gradients))
    assert tw.attention(q, k, v).is_contiguous()
    assert_rounded(actual, with_gradients(formula, inputs))


@pytest.mark.parametrize("sizes", [{"batch": 0}, {"queries": 0}, {"keys": 0}], ids=str)
def test_empty(device, sizes):
    inputs = operands(device, grad=True, **sizes)
    assert_rounded(with_gradients(ours, inputs), with_gradients(formula, inputs))


def test_packed_sequences_and_rows_of_none(device):
    inputs = operands(device, batch=1, grad=True)
    query_starts, key_starts = [0, 0, 1, 1, 30], [0, 2, 3, 3, 50]

    def one_by_one(q, k, v):
        rows = (
            [slice(*pair) for pair in itertools.pairwise(s)] for s in (query_starts, key_starts)
        )
        spans = [*zip(*rows, strict=True), (slice(30, None), slice(0))]
        parts = [formula(q[:, :, i], k[:, :, j], v[:, :, j], True) for i, j in spans]
        return [torch.cat(each, 2) for each in zip(*parts, strict=True)]

    torch.full((1, 4, 37, 40), math.nan, device=device)  # what the result's memory may have held
    options = {
        "query_starts": integers(query_starts, device),
        "key_starts": integers(key_starts, device),
        "max_queries": 29,
        "max_keys": 47,
    }
    actual = with_gradients(ours, inputs, causal=True, **options)
    assert_rounded(actual, with_gradients(one_by_one, inputs))


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_append_to_a_paged_cache(device, backend):
    q, k, v = operands(device, queries=2, keys=48)
    table = integers([[4, 0, 2], [1, 5, 3]], device)
    lengths = integers([48, 17], device)

    def paged(x):
        pages = x.unflatten(2, (3, 16)).transpose(1, 2).flatten(0, 1)
        return pages[table.flatten().argsort()]

    def step(k_cache, v_cache, new_k, new_v):
        return tw.attention(
            q,
            k_cache,
            v_cache,
            True,
            key_lengths=lengths,
            page_table=table,
            new_k=new_k,
            new_v=new_v,
        )

    caches = paged(k), paged(v)
    new_k, new_v = operands(device, keys=2)[1:]
    out = (torch.compile(step, backend=backend, fullgraph=True) if backend else step)(
        *caches, new_k, new_v
    )
    for whole, new in ((k, new_k), (v, new_v)):
        whole[0, :, 46:], whole[1, :, 15:17] = new
    assert_rounded(out, formula(q, k, v, True, key_lengths=lengths)[0])
    torch.testing.assert_close(caches, (paged(k), paged(v)), rtol=0, atol=0)
    assert all(cache._version > 0 for cache in caches)


def test_out_and_kernel(device):
    inputs = operands(device)
    out = torch.empty(2, 4, 37, 40, device=device)
    assert tw.attention(*inputs, out=out, kernel="portable") is out
    assert "portable" in tw.last_kernel()
    assert out._version == 1
    assert_rounded(out, formula(*inputs)[0])


def test_a_kernels_whole_name_allows_a_backward_pass(device):
    inputs = operands(device, grad=True)
    tw.attention(*inputs)
    actual = with_gradients(ours, inputs, kernel=tw.last_kernel())
    assert_rounded(actual, with_gradients(formula, inputs))


def test_8bit(device):
    q, k, v = torch.randn(3, 1, 2, 512, 64, device=device).bfloat16()
    exact = formula(q, k, v)[0]
    assert (tw.attention(q, k, v, precision="8bit") - exact).norm() < 3.9e-2 * exact.norm()


def test_merge_with_gradients(device):
    inputs = operands(device, grad=True)
    mask = torch.rand(37, 53, device=device) < 0.03  # some queries see one part, or neither

    def merged(q, k, v):
        spans = slice(20), slice(20, None)
        first, second = (ours(q, k[:, :, j], v[:, :, j], mask=mask[:, j]) for j in spans)
        return tw.merge_attention(*first, *second)

    assert_rounded(with_gradients(merged, inputs), with_gradients(formula, inputs, mask=mask))


def test_merge_in_place(device):
    q, k, v = operands(device)
    total = ours(q, k[:, :, :20], v[:, :, :20])
    tw.merge_attention(*total, *ours(q, k[:, :, 20:], v[:, :, 20:]), out=total)
    assert_rounded(total, formula(q, k, v))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"q": torch.ones(3, 3)}, ValueError, "q has 2 axes"),
        ({"k": torch.ones(2, 2, 53, 24).half()}, TypeError, "k has type f16"),
        ({"precision": "fp8"}, ValueError, "precision is 'fp8'"),
        ({"alignment": "left"}, ValueError, "alignment is 'left'"),
        ({"window": (1, 2, 3)}, ValueError, "window is"),
        ({"window": 2.5}, TypeError, "window is 2.5"),
        ({"window": -3}, ValueError, "window"),
        ({"block_size": 2**40}, TypeError, "block_size is"),
        ({"seed": -1}, ValueError, "seed is -1"),
        ({"scale": math.nan}, ValueError, "scale is nan"),
        ({"mask": torch.ones(5, 5)}, ValueError, "mask"),
        ({"mask": [True]}, TypeError, "mask is a list"),
        ({"key_lengths": torch.tensor([1, 1])}, TypeError, "key_lengths has type i64"),
        ({"key_lengths": integers([1, 99])}, ValueError, "key_lengths"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        tw.attention(**dict(zip("qkv", operands("cpu"), strict=True)) | options)


@pytest.mark.parametrize(
    "options",
    [
        {"precision": "8bit"},
        {"mask": torch.ones(37, 53, requires_grad=True)},
        {"out": torch.empty(2, 4, 37, 40)},
        {"page_table": integers([[0], [1]]), "key_lengths": integers([1, 1])},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_missing_gradient_is_refused(options):
    with pytest.raises(RuntimeError, match=next(iter(options))):
        tw.attention(*operands("cpu", grad=True), **options)


def test_a_second_derivative_is_refused():
    q, k, v = operands("cpu", grad=True)
    (gradient,) = torch.autograd.grad(tw.attention(q, k, v).sum(), q, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        (gradient.sum() + q.sum()).backward()
