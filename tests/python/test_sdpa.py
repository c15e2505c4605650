"""scaled_dot_product_attention means what PyTorch's does."""

from functools import partial

import pytest
import torch
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right
from torch.utils.checkpoint import checkpoint

from attention_oracle import assert_rounded, operands
from served import CallCounter
from tilewright.torch import scaled_dot_product_attention

pytestmark = pytest.mark.filterwarnings("error:.*left to PyTorch")

# The axes of query, key, value and the mask that come before their last two.
LEADING = [
    ((), (), (), ()),
    ((3,), (3,), (3,), (3,)),
    ((2, 3), (2, 3), (2, 3), (2, 1)),
    ((2, 3), (2, 1), (2, 1), (3,)),
    ((2, 1), (2, 3), (2, 3), ()),
    ((1, 3), (2, 3), (1, 1), (2, 3)),
    ((2, 3), (), (3,), (1, 1)),
    ((2, 1, 3), (1, 4, 3), (2, 4, 3), (2, 1, 1)),
    ((0, 3), (0, 3), (0, 3), ()),
]


def assert_like_pytorch(inputs, mask=None, **options):
    actual = scaled_dot_product_attention(*inputs, mask, **options)
    wide_mask = mask.double() if mask is not None and mask.is_floating_point() else mask
    wide = (x.double() for x in inputs)
    exact = functional.scaled_dot_product_attention(*wide, wide_mask, **options)
    assert_rounded(actual, exact)
    if actual.numel():
        assert_rounded(*(torch.autograd.grad(x.square().sum(), inputs) for x in (actual, exact)))


@pytest.mark.parametrize("leading", LEADING, ids=str)
@pytest.mark.parametrize("masking", ["causal", "bool", "float"])
def test_any_batch_axes(device, leading, masking):
    shapes = [
        (*axes, *last) for axes, last in zip(leading, [(5, 8), (7, 8), (7, 6), (5, 7)], strict=True)
    ]
    *inputs, mask = (torch.randn(shape, device=device) for shape in shapes)
    mask = {"causal": None, "bool": mask > 0.5, "float": mask}[masking]
    assert_like_pytorch([x.requires_grad_() for x in inputs], mask, is_causal=masking == "causal")


def test_grouped_heads_and_scale(device):
    assert_like_pytorch(operands(device, grad=True), scale=0.1, enable_gqa=True)


def test_a_row_of_the_lowest_float_is_still_seen(device):
    """Models pad with this value, and PyTorch then gives such a row the mean of the values."""
    q, k, v = operands(device)
    mask = torch.full((37, 53), torch.finfo(torch.float32).min, device=device)
    out = scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
    assert_rounded(out, v.double().mean(2, keepdim=True).repeat_interleave(2, 1).expand_as(out))


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        (torch.Tensor.double, {}, "float64"),
        (lambda x: x.repeat(1, 1, 1, 40), {}, "head size"),
        (lambda x: x, {"attn_mask": torch.ones(5, 5, requires_grad=True)}, "requires grad"),
        (lambda x: x, {"attn_mask": causal_lower_right(5, 5)}, "no plain tensor"),
        (lambda x: x, {"dropout_p": 1.0}, "dropout_p"),
    ],
)
def test_what_we_cannot_serve_goes_to_pytorch(change, options, reason):
    inputs = [change(x) for x in torch.randn(3, 2, 2, 5, 8)]
    with pytest.warns(UserWarning, match=reason):
        actual = scaled_dot_product_attention(*inputs, **options)
    assert torch.equal(actual, functional.scaled_dot_product_attention(*inputs, **options))


def test_grouped_heads_must_be_asked_for():
    with pytest.warns(UserWarning, match="heads"), pytest.raises(RuntimeError):
        scaled_dot_product_attention(*operands("cpu"))


def test_8bit_applies_only_without_a_gradient():
    attend = partial(scaled_dot_product_attention, enable_gqa=True, precision="8bit")
    inputs = operands("cpu", grad=True)
    with CallCounter() as training:
        attend(*inputs)
        checkpoint(attend, *inputs, use_reentrant=True)
    with CallCounter() as inference:
        torch.no_grad()(attend)(*inputs)
        torch.inference_mode()(attend)(*inputs)
    assert (training.precisions, inference.precisions) == ({None}, {"8bit"})


def test_compile_with_broadcasting(device):
    compiled = torch.compile(
        scaled_dot_product_attention, backend="aot_eager", fullgraph=True, dynamic=True
    )
    q, k = torch.randn(2, 3, 4, 5, 8, device=device), torch.randn(3, 1, 7, 8, device=device)
    assert torch.equal(compiled(q, k, k), scaled_dot_product_attention(q, k, k))
