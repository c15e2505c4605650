"""GGUF files, against the `gguf` package, and damaged in each way that users have met."""

import json
import os
import struct

import gguf
import numpy as np
import pytest

import tilewright as tw
from command import run
from gguf_bytes import array, entry, file, header, tensor, text

TYPES = "f32 f16 bf16 q4_0 q4_1 q5_0 q5_1 q8_0 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs mxfp4"


def write_with_peer(path, tensors, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_array("words", ["a", "", "é\0"])
    writer.add_int16("small", -3)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def aligned(kind, payload):
    return file(tensor(), entries=[entry(b"general.alignment", kind, payload)])


@pytest.mark.parametrize("name", TYPES.split())
def test_any_bytes_dequantize_as_in_the_gguf_package(name, tmp_path):
    kind = gguf.GGMLQuantizationType[name.upper()]
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    data = np.random.default_rng(0).integers(0, 256, (3, 67, 512 // size * block_bytes), np.uint8)
    write_with_peer(tmp_path / "a.gguf", {"w": (data, kind)})
    stored = tw.read_gguf(tmp_path / "a.gguf").tensors["w"]
    assert (stored.type, stored.shape, stored.data.flags.writeable) == (name, (3, 67, 512), False)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(stored.dequantize(), gguf.dequantize(data, kind))


def test_what_is_written_reads_back_here_and_in_the_gguf_package(tmp_path):
    metadata = {f"one.{kind}": np.dtype(kind).type(1) for kind in "bBhHiIqQfd?"}
    metadata |= {f"many.{kind}": np.arange(3).astype(kind) for kind in "bBhHiIqQfd?"}
    metadata |= {"general.alignment": 64, "big": 2**40, "text": "é\n", "texts": ["a", "b"]}
    weights = np.arange(15, dtype=np.float16).reshape(3, 5)
    tensors = dict.fromkeys("ab", tw.GGUFTensor("F16", (3, 5), weights))
    tw.write_gguf(tmp_path / "a.gguf", metadata, tensors)
    ours, peer = tw.read_gguf(tmp_path / "a.gguf"), gguf.GGUFReader(tmp_path / "a.gguf")
    for key, value in metadata.items():
        np.testing.assert_array_equal(ours.metadata[key], value)
        np.testing.assert_array_equal(peer.fields[key].contents(), value)
    np.testing.assert_array_equal(peer.tensors[1].data, weights)
    tw.write_gguf(tmp_path / "b.gguf", ours.metadata, ours.tensors)
    assert (tmp_path / "a.gguf").read_bytes() == (tmp_path / "b.gguf").read_bytes()


def test_any_part_of_a_split_file_opens_them_all(tmp_path):
    tensors = {f"w{index}": (np.full(4, index, np.float32), None) for index in range(5)}
    write_with_peer(tmp_path / "m.gguf", tensors, split_max_tensors=2)
    parts = sorted(tmp_path.iterdir())
    for part in parts:
        model = tw.read_gguf(part)
        assert (model.metadata["words"], model.metadata["small"]) == (["a", "", "é\0"], -3)
        assert [stored.dequantize()[0] for stored in model.tensors.values()] == [0, 1, 2, 3, 4]
    tw.write_gguf(tmp_path / "whole.gguf", model.metadata, model.tensors)
    assert list(tw.read_gguf(tmp_path / "whole.gguf").tensors) == list(tensors)
    parts[1].replace(parts[2])
    with pytest.raises(OSError, match="m-00002-of-00003"):
        tw.read_gguf(parts[0])
    with pytest.raises(ValueError, match="must end in -00002-of-00003"):
        tw.read_gguf(parts[2])


DAMAGED = {
    "alignment is 0": aligned(4, struct.pack("<I", 0)),
    "alignment is 2147483648": aligned(4, struct.pack("<I", 2**31)),
    "alignment has the type string": aligned(8, text(b"32")),
    "dimension of 0": file(tensor(shape=(32, 0))),
    "at most 2.48 weights": file(tensor(shape=(2**32, 2**32))),
    "unknown type 99": file(tensor(kind=99)),
    "q4_k needs a multiple of 256": file(tensor(kind=12)),
    "rank is 5": file(tensor(shape=(1,) * 5)),
    'cut short: tensor "w"': file(tensor(offset=2**64 - 32)),
    "cut short or damaged": file(entries=[array(b"k", 8, 2**61)]),
    "not aligned": file(tensor(shape=(1,), offset=4)),
    "overlaps": file(tensor(), tensor(b"v")),
    '"w" appears twice': file(tensor(shape=(8,)), tensor(shape=(8,), offset=32)),
    '"k" appears twice': file(entries=[entry(b"k", 0, b"1")] * 2),
    "array of arrays": file(entries=[array(b"k", 9, 1)]),
    "number of tensors": header(2**60, 0),
    "version is 1": file(version=1),
    "big-endian": file(version=3 << 24),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
    "HTML page": b"\xef\xbb\xbf\r\n<!DOCTYPE HTML><title>404</title>",
    "not a GGUF file": b"PK\x03\xf0 and so on",
    "is empty": b"",
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_a_damaged_file_is_refused_with_the_cause(cause, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(DAMAGED[cause])
    with pytest.raises(ValueError, match=f"bad.gguf.*{cause}"):
        tw.read_gguf(tmp_path / "bad.gguf")
    assert "bad.gguf" in run("inspect", tmp_path / "bad.gguf", status=1)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = tmp_path / "a.gguf"
    whole = file(tensor(), entries=[entry(b"k", 8, text(b"value"))], version=2)
    path.write_bytes(whole)
    assert tw.read_gguf(path)[:2] == (2, {"k": "value"})
    for size in range(len(whole) - 1, 0, -1):
        os.truncate(path, size)
        with pytest.raises(ValueError, match="cut short"):
            tw.read_gguf(path)


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in {"pipe": "not a regular file", "": "a folder", "none": "No such"}.items():
        assert cause in run("inspect", tmp_path / name, status=1)
    with pytest.raises(FileNotFoundError):
        tw.read_gguf(tmp_path / "none")
    with pytest.raises(OSError, match="not a regular file"):
        tw.write_gguf(tmp_path / "pipe", {}, {})


def test_inspect_keeps_a_files_text_as_text(tmp_path):
    odd = '\x1b[2J\x9b\u202e"\n'
    metadata = {odd: odd, "bytes": "\udcf0\udcff", "list": [1, 2, 3, 4, 5], "flag": True}
    weights = tw.GGUFTensor("f32", (2, 3), np.zeros(6, np.float32))
    tw.write_gguf(tmp_path / "a.gguf", metadata, {odd: weights})
    shown = run("inspect", tmp_path / "a.gguf")
    assert shown.replace("\n", "").isprintable()
    assert shown.count("\n") == 8
    assert "[1, 2, 3, 4, ... 5 in all]" in shown
    assert json.loads(run("inspect", "--json", tmp_path / "a.gguf")) == {
        "version": 3,
        "metadata": metadata | {"bytes": "\ufffd\ufffd"},
        "tensors": [{"name": odd, "type": "f32", "shape": [2, 3], "bytes": 24}],
    }
