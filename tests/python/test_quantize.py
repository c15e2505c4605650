"""Quantising: the error of each type, and what becomes of the files."""

import signal
import subprocess

import gguf
import numpy as np
import pytest

import tilewright as tw
from command import COMMAND, run

MATRIX = "blk.0.ffn_up.weight"
BLOCK_TYPES = ["q4_0", "q5_0", "q8_0", "q4_k", "q6_k"]


def samples():
    generator = np.random.default_rng(0)
    normal = generator.standard_normal((256, 1024), np.float32)
    return {
        "normal": 0.02 * normal,
        "heavy tails": 0.02 * generator.standard_t(3, normal.shape).astype(np.float32),
        "uniform": generator.uniform(-1, 1, normal.shape).astype(np.float32),
        "positive": 1 + abs(normal),
    }


def write(path, arrays, **metadata):
    stored = {name: tw.GGUFTensor("f32", a.shape, np.float32(a)) for name, a in arrays.items()}
    tw.write_gguf(path, metadata, stored)
    return path


def quantized(folder, weights, kind):
    tw.quantize(write(folder / "in.gguf", {MATRIX: weights}), folder / "out.gguf", kind)
    stored = tw.read_gguf(folder / "out.gguf").tensors[MATRIX]
    assert stored.type == kind
    return stored.dequantize()


def block_errors(values, weights):
    return np.square(np.float64(values) - weights).reshape(-1, 32).sum(axis=1)


@pytest.mark.parametrize("kind", ["q4_0", "q5_0", "q8_0", "f16", "bf16"])
def test_no_block_is_worse_than_the_gguf_packages(kind, tmp_path):
    peer_kind = gguf.GGMLQuantizationType[kind.upper()]
    for weights in samples().values():
        peer = gguf.dequantize(gguf.quantize(weights, peer_kind), peer_kind)
        ours = quantized(tmp_path, weights, kind)
        # Blocks are compared in float32 when they are fitted.
        assert np.all(block_errors(ours, weights) <= block_errors(peer, weights) * (1 + 1e-4))


# The package cannot make K blocks. These are the root-mean-square errors of ggml_quantize_chunk in
# ggml 0.12 on the samples, rounded down.
GGML_ERRORS = {
    "q4_k": [0.001425, 0.003199, 0.03152, 0.05832],
    "q6_k": [0.0003541, 0.0008844, 0.007646, 0.02483],
}


@pytest.mark.parametrize("kind", GGML_ERRORS)
def test_k_blocks_are_no_worse_than_ggmls(kind, tmp_path):
    for weights, error in zip(samples().values(), GGML_ERRORS[kind], strict=True):
        assert np.sqrt(np.mean(np.square(quantized(tmp_path, weights, kind) - weights))) <= error


@pytest.mark.parametrize("kind", BLOCK_TYPES)
def test_a_block_does_not_depend_on_those_fitted_with_it(kind):
    weights = np.random.default_rng(0).standard_normal((5, 256)) * np.logspace(-3, 3, 5)[:, None]
    alone = [tw.GGUFTensor.quantize(row, kind).data for row in weights]
    np.testing.assert_array_equal(tw.GGUFTensor.quantize(weights, kind).data, np.hstack(alone))


@pytest.mark.parametrize("kind", BLOCK_TYPES)
def test_flat_tiny_and_huge_blocks(kind, tmp_path):
    weights = np.outer([0, 1e-23, 1e-42, 3, -3, 65504, -65504], np.ones(256))
    np.testing.assert_allclose(quantized(tmp_path, weights, kind), weights, rtol=2e-3, atol=1e-22)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("Q4_K", "q4_k q6_k q5_0 f32 f32 f32"),
        ("q4_0", "q4_0 q6_k q4_0 f32 f32 f32"),
        ("q6_k", "q6_k q6_k q8_0 f32 f32 f32"),
        ("f16", "f16 f16 f16 f16 f32 f32"),
    ],
)
def test_each_tensor_gets_a_type_that_suits_it(kind, expected, tmp_path):
    shapes = {"token_embd": (2, 256), "output": (2, 256), "blk.0.attn_q": (2, 96)}
    shapes |= {"blk.0.attn_k": (2, 7), "output_norm": (256,), "blk.0.ffn_gate_inp": (2, 256)}
    arrays = {f"{name}.weight": np.ones(shape) for name, shape in shapes.items()}
    source = write(tmp_path / "in.gguf", arrays, note="kept")
    assert "out.gguf" in run("quantize", source, tmp_path / "out.gguf", "--type", kind)
    model = tw.read_gguf(tmp_path / "out.gguf")
    assert [stored.type for stored in model.tensors.values()] == expected.split()
    assert model.metadata["note"] == "kept"


def test_a_failure_leaves_the_files_as_they_were(tmp_path):
    source = write(tmp_path / "in.gguf", {MATRIX: np.ones((2, 32))})
    out = tmp_path / "out.gguf"
    out.write_text("earlier")
    with pytest.raises(ZeroDivisionError):
        tw.quantize(source, out, "q4_0", progress=lambda done, total: 1 / (total - done))
    with pytest.raises(ValueError, match='"q3_k"; expected one of q4_0'):
        tw.quantize(source, out, "q3_k")
    with pytest.raises(ValueError, match="would be lost"):
        tw.quantize(source, source, "q4_0")
    for bad in (np.nan, -np.inf, 1e9):
        with pytest.raises(ValueError, match=r"ffn_up\.weight. has a NaN or a weight past"):
            tw.quantize(write(source, {MATRIX: np.full((2, 32), bad)}), out, "q4_0")
    assert sorted(tmp_path.iterdir()) == [source, out]
    assert out.read_text() == "earlier"


def test_an_interrupted_command_leaves_no_file(tmp_path):
    weights = samples()["normal"]
    source = write(tmp_path / "in.gguf", {f"blk.{i}.ffn_up.weight": weights for i in range(100)})
    command = [COMMAND, "quantize", source, tmp_path / "out.gguf", "--type", "q4_k"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline() == b"quantising: 10%\n"
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == [source]
    source.unlink()
