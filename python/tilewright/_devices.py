"""The devices that ops can run on."""

from typing import NamedTuple

from tilewright import _core


class Device(NamedTuple):
    """A CPU or GPU, as devices() lists it."""

    id: str  # "cpu", "cuda:0"
    name: str
    target: str  # "x86-64", "sm_90a"
    kernel_families: tuple[str, ...]  # fastest first; an op's `kernel` takes any of them
    processors: int  # cores or multiprocessors
    memory_bytes: int
    cache_bytes: int  # of the last level


def devices() -> list[Device]:
    """The CPU, then every GPU that can be used."""
    return [Device(*fields) for fields in _core.devices()]
