"""Values: matmul against its definition, on torch tensors of every device."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import tilewright as tw
from oracle import ACTIVATIONS, assert_matmul, whole_numbers

FLOATS = [torch.float32, torch.float16, torch.bfloat16]
OPERAND_TYPES = [*FLOATS, torch.int8]


def random(shape, dtype, device, layout="dense"):
    def make(*sizes):
        return (torch.randn(sizes) * (1 if dtype.is_floating_point else 9)).to(dtype).to(device)

    if layout == "transposed" and len(shape) > 1:
        return make(*shape[:-2], shape[-1], shape[-2]).mT
    if layout == "stepped" and shape:
        return make(*shape[:-1], 2 * shape[-1] + 1)[..., 1::2]
    if layout == "expanded" and shape:
        return make(1, *shape[1:]).expand(shape)
    return make(*shape)


@pytest.mark.parametrize("dtype", OPERAND_TYPES, ids=str)
@given(
    shapes=mutually_broadcastable_shapes(
        signature="(m?,k),(k,n?)->(m?,n?)", max_dims=2, min_side=0, max_side=7
    ),
    layouts=st.tuples(*[st.sampled_from(["dense", "transposed", "stepped", "expanded"])] * 2),
    activation=st.sampled_from(list(ACTIVATIONS)),
    addend_type=st.none() | st.sampled_from(FLOATS),
)
def test_any_shape_layout_and_epilogue(device, dtype, shapes, layouts, activation, addend_type):
    a = random(shapes.input_shapes[0], dtype, device, layouts[0])
    b = random(shapes.input_shapes[1], dtype, device, layouts[1])
    options = {"activation": activation}
    if addend_type:
        options["bias"] = random(shapes.result_shape[-1:], addend_type, device)
        options["c"] = random(shapes.result_shape, addend_type, device, layouts[0])
        options |= {"alpha": 0.5, "beta": -2.0}
    out_dtype = torch.float32 if dtype == torch.int8 else None
    result = tw.matmul(a, b, out_dtype=out_dtype, **options)
    assert (result.dtype, result.device) == (out_dtype or dtype, a.device)
    assert_matmul(result, a, b, **options)


@pytest.mark.parametrize("dtype", OPERAND_TYPES, ids=str)
def test_each_kernel_family_plain_and_packed(device, dtype):
    a, b = random((130, 264), dtype, device), random((264, 200), dtype, device)
    families = next(d.kernel_families for d in tw.devices() if d.id == str(a.device))
    for family in families:
        assert_matmul(tw.matmul(a, b, kernel=family), a, b)
        has_no_f32 = family == "hopper" and dtype == torch.float32
        assert tw.last_kernel().split()[0] == ("portable" if has_no_f32 else family)
        assert_matmul(tw.matmul(a, tw.pack(b, kernel=family), kernel=family), a, b)


def test_a_packed_matrix_is_a_copy(device):
    a, b = whole_numbers(5, 6, device=device), whole_numbers(6, 7, device=device)
    expected = a @ b
    packed = tw.pack(b)
    b.zero_()
    assert (packed.shape, packed.dtype, packed.device) == ((6, 7), "float32", str(a.device))
    assert torch.equal(tw.matmul(a, packed), expected)


def test_c_accumulates_in_place_and_is_not_read_when_beta_is_zero(device):
    a, b, c = (whole_numbers(4, 4, device=device) for _ in range(3))
    expected = a @ b + c
    assert tw.matmul(a, b, out=c, c=c) is c
    assert torch.equal(c, expected)
    assert torch.equal(tw.matmul(a, b, c=c.fill_(torch.nan), beta=0), a @ b)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda x: {"b": x[:3]}, ValueError, "expected b to have 4 rows"),
        (lambda x: {"b": x.half()}, TypeError, "expected the same"),
        (lambda x: {"b": x.short()}, TypeError, "b has type torch.int16"),
        (lambda x: {"b": x.cpu().numpy()}, TypeError, "arrays of one library"),
        (lambda x: {"b": None}, TypeError, "b is a NoneType"),
        (lambda x: {"b": x.view([1] * 7 + [4, 4])}, ValueError, "b has 9 axes"),
        (lambda x: {"bias": x[0, :3]}, ValueError, "bias has shape"),
        (lambda x: {"beta": 2}, ValueError, "c is missing"),
        (lambda x: {"activation": "cosh"}, ValueError, "activation is 'cosh'"),
        (lambda x: {"out_dtype": torch.float16}, TypeError, "out has type float32"),
        (lambda x: {"out_dtype": "int16"}, TypeError, "out_dtype is 'int16'"),
        (lambda x: {"out": x}, ValueError, "out overlaps a"),
        (lambda x: {"kernel": "fastest"}, ValueError, "fastest"),
    ],
)
def test_bad_input_is_named_and_leaves_out_untouched(device, change, error, message):
    x, out = torch.ones(4, 4, device=device), torch.zeros(4, 4, device=device)
    with pytest.raises(error, match=message):
        tw.matmul(**{"a": x, "b": x, "out": out, **change(x)})
    assert not out.any()
    assert x.eq(1).all()


# PyTorch adds the products of a few rows in a tree, so one long chain would err several times more.
@pytest.mark.parametrize(("m", "n", "k"), [(2, 9000, 1200), (7, 12880, 1536)])
def test_float32_of_few_rows_errs_as_little_as_pytorch(m, n, k, cuda):
    a, b = torch.randn(m, k, device=cuda), torch.randn(n, k, device=cuda).T
    exact = a.double() @ b.double()
    assert (tw.matmul(a, b) - exact).norm() <= 1.5 * (a @ b - exact).norm()
