"""The parts of a GGUF file, with nothing checked, for the fuzzers' seeds and tests of refusals."""

import struct

ARRAY = 9


def text(data):
    return struct.pack("<Q", len(data)) + data


def header(tensor_count, entry_count, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensor_count, entry_count)


def entry(key, kind, payload):
    return text(key) + struct.pack("<I", kind) + payload


def array(key, kind, count):
    """The start of an entry, which its elements follow."""
    return entry(key, ARRAY, struct.pack("<IQ", kind, count))


def tensor(name=b"w", shape=(32,), kind=0, offset=0):
    return text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)


def file(*tensors, entries=(), version=3, data_bytes=128):
    """The tensors' data is zeros."""
    start = b"".join([header(len(tensors), len(entries), version), *entries, *tensors])
    return start + bytes(-len(start) % 32 + data_bytes)
