"""Autograd, autocast and torch.compile."""

import pytest
import torch
from torch.nn import functional

import tilewright as tw
import tilewright.torch
from oracle import ACTIVATIONS, formula, whole_numbers

SHAPES = [
    ((3, 4), (4, 5)),
    ((2, 3, 4), (4, 5)),
    ((3, 4), (2, 4, 5)),
    ((2, 1, 3, 4), (6, 4, 5)),
    ((4,), (4, 5)),
    ((4,), (2, 4, 5)),
    ((2, 3, 4), (4,)),
    ((4,), (4,)),
    ((0, 4), (4, 5)),
    ((3, 0), (0, 5)),
]


def operands(shapes, device):
    """a, b, bias and c, all of which require grad."""
    a, b = (whole_numbers(*shape, device=device) for shape in shapes)
    shape = (a @ b).shape
    addends = whole_numbers(*shape[-1:], device=device), whole_numbers(*shape, device=device)
    return [tensor.requires_grad_() for tensor in (a, b, *addends)]


def with_two_derivatives(function, inputs, activation=None):
    a, b, bias, c = inputs
    result = function(a, b, bias, activation, c=c, alpha=0.5, beta=-2.0)
    first = torch.autograd.grad(result.square().sum(), inputs, create_graph=True)
    second = torch.autograd.grad(sum(gradient.sum() for gradient in first), inputs)
    return result, first, second


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
@pytest.mark.parametrize("dispatched", [False, True])
def test_first_and_second_derivatives(device, shapes, dispatched):
    inputs = operands(shapes, device)
    expected = with_two_derivatives(formula, inputs)
    if dispatched:
        with torch.device(device):  # any mode sends calls through the dispatcher
            actual = with_two_derivatives(tw.matmul, inputs)
    else:
        actual = with_two_derivatives(tw.matmul, inputs)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_derivatives_of_activations(device, activation):
    inputs = operands(SHAPES[1], device)
    torch.testing.assert_close(
        with_two_derivatives(tw.matmul, inputs, activation),
        with_two_derivatives(formula, inputs, activation),
    )


def test_linear_gives_its_weight_a_dense_gradient(device):
    inputs = operands(((2, 3, 4), (4, 4)), device)[:3]
    ours, theirs = tw.torch.linear(*inputs), functional.linear(*inputs)
    gradients = torch.autograd.grad(ours.sum(), inputs)
    assert torch.equal(ours, theirs)
    torch.testing.assert_close(gradients, torch.autograd.grad(theirs.sum(), inputs), rtol=0, atol=0)
    assert gradients[1].is_contiguous()


def test_gradients_of_a_wider_result(device):
    a = whole_numbers(4, 4, dtype=torch.bfloat16, device=device).requires_grad_()
    ours = torch.autograd.grad(tw.matmul(a, a, out_dtype=torch.float32).sum(), a)
    torch.testing.assert_close(ours, torch.autograd.grad((a @ a).sum(), a), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_autocast(device, dtype, backend):
    inputs = operands(((3, 4), (4, 4)), device)[:3]
    linear = tw.torch.linear
    linear = torch.compile(linear, backend=backend, fullgraph=True) if backend else linear
    with torch.autocast(device, dtype):
        ours, theirs = linear(*inputs), functional.linear(*inputs)
    assert ours.dtype == dtype
    torch.testing.assert_close(
        (ours, torch.autograd.grad(ours.sum(), inputs)),
        (theirs, torch.autograd.grad(theirs.sum(), inputs)),
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize(
    ("shapes", "activation"), [(SHAPES[1], "gelu"), (SHAPES[3], None), (SHAPES[7], None)], ids=str
)
def test_opcheck(device, shapes, activation):
    arguments = (*operands(shapes, device), 0.5, 2.0, activation, None, None)
    outcomes = torch.library.opcheck(torch.ops.tilewright.matmul.default, arguments)
    assert set(outcomes.values()) == {"SUCCESS"}


def test_opcheck_of_int8(device):
    a = whole_numbers(4, 4, dtype=torch.int8, device=device)
    arguments = (a, a, None, None, 1.0, None, "relu", None, None)
    outcomes = torch.library.opcheck(torch.ops.tilewright.matmul.default, arguments)
    assert set(outcomes.values()) == {"SUCCESS"}


def test_opcheck_with_scales(device):
    a = whole_numbers(4, 16, dtype=torch.int8, device=device)  # opcheck cannot compare FP8
    op = torch.ops.tilewright.general_matmul.default
    given = {"a": a, "b": a.T, "alpha": 1.0, "scale_a": torch.rand(4, device=device)}
    arguments = tuple(given.get(argument.name) for argument in op._schema.arguments)
    assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_compile_with_gradients_and_changing_sizes(device):
    def network(multiply, x, weight):
        return multiply(multiply(x, weight), weight.T, x)

    compiled = torch.compile(network, fullgraph=True, dynamic=True)
    for rows in (3, 9):
        inputs = operands(((rows, 4), (4, 5)), device)[:2]
        ours, theirs = compiled(tw.matmul, *inputs), network(formula, *inputs)
        torch.testing.assert_close(
            (ours, torch.autograd.grad(ours, inputs, theirs.detach())),
            (theirs, torch.autograd.grad(theirs, inputs, theirs.detach())),
            rtol=0,
            atol=0,
        )


def test_compile_with_out(device):
    a, out = whole_numbers(4, 4, device=device), whole_numbers(4, 4, device=device)
    expected = a @ a + out
    step = torch.compile(
        lambda x, y: tw.matmul(x, x, out=y, c=y), backend="aot_eager", fullgraph=True
    )
    step(a, out)
    assert torch.equal(out, expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_compile_steps_around_a_packed_matrix(device):
    a = whole_numbers(4, 4, device=device)
    packed = tw.pack(a)
    step = torch.compile(lambda x: tw.matmul(x + 1, packed) + 1, backend="aot_eager")
    for x in (a, -a):
        assert torch.equal(step(x), (x + 1) @ a + 1)


def test_row_ops_and_convolution_under_the_default_compiler(device):
    """Inductor, unlike the other back ends, chooses layouts and trusts the strides we promise."""

    def network(x, weight, gain, table, targets):
        heads = tw.conv2d(x, weight, padding=1).transpose(1, 2)
        heads = tw.rope(heads, cos=table, sin=table)
        rows = tw.swiglu(tw.rms_norm(heads, gain), tw.softmax(heads))
        return tw.cross_entropy(rows, targets, reduction="none"), *tw.quantize_rows(rows.detach())

    shapes = ((2, 4, 3, 16), (4, 4, 3, 3), (16,))
    leaves = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]
    constants = torch.randn(4, 8, device=device), torch.randint(16, (2, 3, 4), device=device)
    results = []
    for function in (torch.compile(network, fullgraph=True), network):
        losses, elements, scales = function(*leaves, *constants)
        results.append(
            (losses, elements.float(), scales, torch.autograd.grad(losses.sum(), leaves))
        )
    torch.testing.assert_close(*results)
