"""Linear layers on stored weights, beside the gguf package's dequantising and PyTorch in fp64."""

import gguf
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tilewright as tw
from test_dlpack import Foreign

TYPES = ["f32", "f16", "bf16", "q4_0", "q4_1", "q5_0", "q5_1", "q8_0"]
TYPES += ["q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4"]


def random_blocks(name, n, k):
    """Blocks of random bytes, of which those with weights of a moderate size are kept."""
    kind = gguf.GGMLQuantizationType[name.upper()]
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count = n * k // size
    blocks = np.random.default_rng(0).integers(0, 256, (64 * count, block_bytes), np.uint8)
    with np.errstate(all="ignore"):
        peaks = abs(gguf.dequantize(blocks, kind)).max(axis=1)
    blocks = blocks[(peaks > 0.1) & (peaks < 100)][:count].reshape(n, -1)
    return blocks, torch.tensor(gguf.dequantize(blocks, kind)).double()


def assert_close(found, expected, error=1e-5):
    assert found.shape == expected.shape
    assert (found.cpu().double() - expected.cpu()).norm() <= error * expected.norm()


@pytest.mark.parametrize("name", TYPES)
def test_every_type(name, device):
    blocks, values = random_blocks(name, 24, 512)
    weights = tw.Weights(blocks, type=name.upper(), device=device)
    assert (weights.type, weights.shape) == (name, (24, 512))
    assert weights.device.startswith(device)
    x = torch.randn(5, 512)
    assert_close(tw.linear(x.to(device), weights), x.double() @ values.T, 0.01)
    ids = torch.tensor([[23, 0], [7, 7]])
    rounding = 0 if device == "cpu" else 2**-10
    assert_close(tw.embedding(ids.to(device), weights), values[ids], rounding)


@pytest.mark.parametrize("name", ["q4_0", "q5_0", "q8_0", "q4_k", "q6_k", "f16", "bf16", "f32"])
def test_a_float_array_is_quantised_as_a_file_would_be(name, tmp_path):
    values = np.random.default_rng(0).standard_normal((19, 256), np.float32)
    key = "blk.0.ffn_up.weight"
    tw.write_gguf(tmp_path / "in.gguf", {}, {key: tw.GGUFTensor("f32", values.shape, values)})
    tw.quantize(tmp_path / "in.gguf", tmp_path / "out.gguf", name)
    stored = tw.read_gguf(tmp_path / "out.gguf").tensors[key]
    np.testing.assert_array_equal(tw.GGUFTensor.quantize(values, name).data, stored.data)
    parameter = torch.nn.Parameter(torch.tensor(values))
    sources = [stored, np.asfortranarray(values, np.float64), parameter, Foreign(values)]
    for source in [*sources, tw.GGUFTensor("f32", values.shape, values)]:
        rows = tw.embedding(np.arange(19), tw.Weights(source, type=name))
        np.testing.assert_array_equal(rows, stored.dequantize())


def test_a_float_array_keeps_its_type_and_device_by_default(device):
    weights = tw.Weights(torch.ones(2, 3, dtype=torch.bfloat16, device=device))
    assert repr(weights) == f"<Weights bf16 [2, 3] on {torch.empty(0, device=device).device}>"


def test_stacking_interleaving_and_ordering():
    a, b = np.arange(12, dtype=np.float32).reshape(2, 2, 3)

    def rows(**options):
        return tw.embedding(np.arange(4), tw.Weights(a, b, **options))

    np.testing.assert_array_equal(rows(), [a[0], a[1], b[0], b[1]])
    np.testing.assert_array_equal(rows(interleave=True), [a[0], b[0], a[1], b[1]])
    np.testing.assert_array_equal(rows(order=[3, 0, 0, 2]), [b[1], a[0], a[0], b[0]])


@pytest.mark.parametrize("norm", ["rms", "layer"])
def test_a_gated_layer_with_every_step(norm, device):
    gate, up = torch.randn(2, 10, 40, device=device) / 6
    scale, shift = torch.randn(2, 40, device=device)
    x, bias, residual = (torch.randn(size, device=device) for size in [(2, 3, 40), 20, (2, 3, 10)])
    normed = {"rms": F.rms_norm, "layer": F.layer_norm}[norm](x.double(), [40], eps=0.1)
    normed = normed * scale + shift
    expected = F.silu(normed @ gate.double().T + bias[::2]) * (normed @ up.double().T + bias[1::2])
    expected += residual
    result = tw.linear(
        x, tw.Weights(gate, up, interleave=True), bias, "silu", out=residual, norm=norm,
        norm_weight=scale, norm_bias=shift, eps=0.1, gated=True, residual=residual,
    )  # fmt: skip
    assert result is residual
    assert_close(result, expected)


def test_rope_turns_queries_and_keys_and_fills_the_caches(device):
    matrix, x = torch.randn(32, 20, device=device), torch.randn(3, 20, device=device)
    positions = torch.tensor([4, 0, 2], dtype=torch.int32, device=device)
    frequencies = torch.tensor([1, 0.1, 0.01, 0.001], device=device)
    keys, values = torch.zeros(2, 1, 5, 8, device=device)
    rope = tw.FusedRope(8, positions, frequencies, keys, values, magnitude=1.5)
    queries = tw.linear(x, tw.Weights(matrix), rope=rope)
    heads = (x.double() @ matrix.double().T).view(3, 4, 8)
    turns = 1.5 * torch.exp(1j * (positions[:, None, None] * frequencies).double())
    turned = torch.view_as_real(torch.view_as_complex(heads.view(3, 4, 4, 2)) * turns).flatten(2)
    assert_close(queries, turned[:, :2].flatten(1))
    assert_close(keys[0, positions], turned[:, 2])
    assert_close(values[0, positions], heads[:, 3])
    assert not keys[0, 1::2].any()


@pytest.mark.parametrize("shape", [(6,), (0, 6), (2, 0, 3, 6), (2, 1, 3, 6)])
def test_any_leading_axes_and_array_library(shape):
    matrix = np.arange(30, dtype=np.float32).reshape(5, 6)
    weights = tw.Weights(matrix)
    x = np.arange(2 * np.prod(shape), dtype=np.float32)[::2].reshape(shape)
    np.testing.assert_array_equal(tw.linear(x, weights), x @ matrix.T, strict=True)
    np.testing.assert_array_equal(np.from_dlpack(tw.linear(Foreign(x), weights)), x @ matrix.T)
    assert tw.linear(x, weights, out_dtype="float16").dtype == np.float16


def test_autograd_sees_writes_and_gets_no_gradient():
    weights, x = tw.Weights(torch.eye(4)), torch.ones(2, 4)
    with pytest.raises(RuntimeError, match="has no gradient"):
        tw.linear(x.clone().requires_grad_(), weights)
    saved, factor = torch.ones(2, 4), torch.ones(2, 4, requires_grad=True)
    loss = (saved * factor).sum()
    tw.linear(x, weights, out=saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.filterwarnings("ignore::UserWarning")  # of the break in the graph
def test_under_torch_compile():
    weights, x = tw.Weights(2 * torch.eye(4)), torch.randn(3, 4)
    step = torch.compile(lambda x: tw.linear(-x, weights) + 1, backend="aot_eager")
    assert torch.equal(step(x), 1 - 2 * x)


def test_work_goes_to_the_current_stream_and_into_a_graph(cuda):
    weights = tw.Weights(torch.randn(64, 256, device=cuda), type="q4_0")
    x = torch.randn(70, 256, device=cuda)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = tw.linear(x, weights)
    x.normal_()
    graph.replay()
    assert torch.equal(result, tw.linear(x, weights))


ONES = np.ones((4, 32), np.float32)


@pytest.mark.parametrize(
    ("matrices", "options", "error", "cause"),
    [
        ([], {}, ValueError, "expected one of each"),
        ([ONES, ONES[:, :8]], {}, ValueError, "expected one of each"),
        ([ONES, ONES[:2]], {"interleave": True}, ValueError, r"\[2, 4\] rows"),
        ([ONES[0]], {}, ValueError, r"expected \[N, K\]"),
        ([ONES[:0]], {}, ValueError, r"shape \[0, 32\]"),
        ([np.float64(ONES)], {}, TypeError, "float64"),
        ([ONES], {"type": "q9"}, ValueError, "q9"),
        ([ONES], {"type": "q4_1"}, ValueError, "expected one of q4_0"),
        ([ONES], {"type": "q4_k"}, ValueError, "multiple of 256"),
        ([ONES * np.nan], {"type": "q4_0"}, ValueError, "NaN"),
        ([np.uint8(ONES)], {"type": "q4_0"}, ValueError, "blocks of 18"),
        ([tw.GGUFTensor("f32", (5, 32), ONES)], {}, ValueError, "512 bytes"),
        ([ONES], {"order": [4]}, IndexError, "out of bounds"),
        ([ONES], {"device": "tpu"}, ValueError, "tpu"),
    ],
)
def test_bad_weights_are_refused(matrices, options, error, cause):
    with pytest.raises(error, match=cause):
        tw.Weights(*matrices, **options)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"weights": ONES}, TypeError, "expected a tilewright.Weights"),
        ({"x": ONES[:, :8]}, ValueError, r"expected \[4, 32\]"),
        ({"x": np.ones((), np.float32)}, ValueError, "scalar"),
        ({"x": np.ones((2, 3, 32), np.float32)[:, 1:]}, ValueError, "evenly spaced"),
        ({"x": np.int32(ONES)}, TypeError, "x has type i32"),
        ({"bias": torch.ones(4)}, TypeError, "one library"),
        ({"norm": "batch"}, ValueError, "None, 'rms' or 'layer'"),
        ({"out": np.ones((2, 2, 4), np.float32)}, ValueError, r"expected \(4, 4\)"),
        ({"residual": ONES}, ValueError, r"expected \(4, 4\)"),
        ({"rope": tw.FusedRope("2", np.zeros(4, np.int32), ONES[0, :1])}, TypeError, "head_size"),
    ],
)
def test_bad_calls_are_refused(options, error, cause):
    with pytest.raises(error, match=cause):
        tw.linear(**{"x": ONES, "weights": tw.Weights(ONES), **options})


@pytest.mark.parametrize("library", [np.array, torch.tensor])
@pytest.mark.parametrize("bad", [-1, 4, 2**32])
def test_a_bad_id_is_refused(library, bad):
    with pytest.raises(ValueError, match="ids"):
        tw.embedding(library([0, bad]), tw.Weights(ONES))
