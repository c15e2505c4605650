"""tensorcore's GGUF calls, on files that the gguf package writes and decodes."""

import ctypes
from ctypes import byref, c_double, c_int64, c_size_t, c_uint64, c_void_p

import gguf
import numpy as np
import pytest
import torch

import abi
import tilewright as tw
from formulas import assert_near, exact

Type = gguf.GGMLQuantizationType
QUANTIZED = {"q4_0": 0, "q8_0": 1, "q5_0": 256 + 6, "q4_k": 256 + 12, "q6_k": 256 + 14}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "model.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_head_count(8)
    writer.add_rope_freq_base(500.0)
    writer.add_token_list(["a", "bc", "déf"])
    writer.add_token_scores([0.5, -1.0, 2.0])
    writer.add_token_types([1, -2, 3])
    writer.add_tensor("norm", np.arange(6, dtype=np.float32))
    writer.add_tensor("rare", np.zeros((2, 66), np.uint8), raw_dtype=Type.IQ2_XXS)
    weights = np.random.default_rng(0).standard_normal((5, 512), np.float32)
    for name in QUANTIZED:
        blocks = np.frombuffer(tw.GGUFTensor.quantize(weights, name).data, np.uint8)
        writer.add_tensor(name, blocks.reshape(5, -1), raw_dtype=Type[name.upper()])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture
def file(path):
    handle = abi.get(c_void_p, "gguf_open", str(path))
    yield handle
    abi.raw("gguf_close", handle, returns=None)


def count(name, *arguments):
    return abi.raw(f"gguf_{name}_count", *arguments, returns=c_uint64)


def test_metadata(file):
    def number(kind, name, *arguments):
        suffix = "i64" if kind is c_int64 else "f64"
        return abi.raw(f"gguf_meta_{name}_{suffix}", file, *arguments, kind(-7), returns=kind)

    assert count("metadata", file) == 7
    assert abi.text("gguf_meta_get_str", file, "general.architecture") == "llama"
    assert abi.text("gguf_meta_get_str", file, "llama.context_length") is None
    keys = ["llama.context_length", "llama.rope.freq_base", "tokenizer.ggml.token_type", "none"]
    assert [number(c_int64, "get", key) for key in keys] == [2048, -7, -7, -7]
    assert [number(c_double, "get", key) for key in keys] == [2048, 500, -7, -7]
    assert [number(c_int64, "array_get", keys[2], c_uint64(i)) for i in (1, 3)] == [-2, -7]
    assert number(c_double, "array_get", "tokenizer.ggml.scores", c_uint64(0)) == 0.5
    assert [count("meta_array", file, key) for key in keys] == [0, 0, 3, 0]
    text, size = c_void_p(), c_size_t()
    abi.call(
        "gguf_meta_array_get_str",
        file,
        "tokenizer.ggml.tokens",
        c_uint64(2),
        byref(text),
        byref(size),
    )
    assert ctypes.string_at(text, size.value).decode() == "déf"
    config = abi.get(abi.Llama, "gguf_get_llama_config", file)
    values = [getattr(config, name) for name, _ in config._fields_]
    assert values == [2048, 0, 0, 0, 8, 8, 0, 3, 1e-5, 500, 1]


def test_mapped_tensors(tc, path, file):
    reader = gguf.GGUFReader(path)
    assert count("tensor", file) == len(reader.tensors)
    for index, stored in enumerate(reader.tensors):
        info = abi.get(abi.TensorInfo, "gguf_tensor_at", file, c_uint64(index))
        assert (info.name.decode(), info.dims[: info.rank]) == (stored.name, list(stored.shape))
        assert info.offset == stored.data_offset - reader.data_offset
        expected = (
            (-1, b"") if stored.name == "rare" else (stored.tensor_type, stored.data.tobytes())
        )
        assert (info.type, ctypes.string_at(info.data, info.bytes)) == expected
    info = abi.get(abi.TensorInfo, "gguf_get_tensor", file, "q8_0")
    matrix = abi.get(abi.MatrixInfo, "gguf_tensor_quantized_matrix_info", info)
    assert (matrix.n, matrix.k, matrix.format, matrix.buffer) == (5, 512, 1, None)
    assert abi.raw("gguf_get_tensor", file, "none", info) == abi.INVALID_ARG
    handle = abi.get(c_void_p, "gguf_tensor_to_buffer", tc, file, "norm")
    assert abi.Buffer(handle, (6,), torch.float32).map().tolist() == list(range(6))
    tc.buffer_free(handle)
    assert (
        abi.raw("gguf_tensor_to_buffer", tc, file, "rare", byref(handle)) == abi.UNSUPPORTED_DTYPE
    )


def test_loaded_tensors_outlive_the_file_and_multiply(tc, path):
    file = abi.get(c_void_p, "gguf_open", str(path))
    model = abi.get(c_void_p, "gguf_load_supported_tensors", tc, file)
    abi.raw("gguf_close", file, returns=None)
    assert (count("loaded_tensor", model), count("loaded_skipped_tensor", model)) == (6, 1)
    info = abi.get(abi.TensorInfo, "gguf_loaded_tensor_at", model, c_uint64(0))
    assert info.name == b"norm"
    status = abi.raw("gguf_loaded_tensor_quantized_matrix_info", info, abi.MatrixInfo())
    assert status == abi.UNSUPPORTED_DTYPE
    x, y = torch.randn(2, 512).half(), tc.blank(2, 5)
    for stored in gguf.GGUFReader(path).tensors[2:]:
        info = abi.get(abi.TensorInfo, "gguf_loaded_get_tensor", model, stored.name)
        matrix = abi.get(abi.MatrixInfo, "gguf_loaded_tensor_quantized_matrix_info", info)
        assert matrix.format == QUANTIZED[stored.name]
        tc.gemv_quantized(
            tc.put(x), c_void_p(matrix.buffer), y, matrix.format, 2, matrix.n, matrix.k
        )
        weights = torch.from_numpy(gguf.dequantize(stored.data, stored.tensor_type))
        assert_near(y.map(), exact(x) @ exact(weights).T)
    abi.raw("gguf_loaded_model_free", tc, model, returns=None)


def test_a_file_cut_short_is_refused(path, tmp_path):
    (cut := tmp_path / "cut.gguf").write_bytes(path.read_bytes()[:-100])
    assert abi.raw("gguf_open", str(cut), byref(c_void_p())) == abi.INTERNAL
