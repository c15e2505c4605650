"""Where processes meet: a URL, a torch.distributed store, or what torchrun has set up."""

import ctypes
import functools
import importlib
import itertools
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from tilewright import _core

_jobs = itertools.count()


class TorchStore:
    """The library's lists of records, as lines in the values of a torch.distributed.Store."""

    def __init__(self, store: Any, prefix: str) -> None:
        self._store = store
        self._prefix = prefix

    def append(self, key: str, record: str) -> None:
        self._store.append(self._prefix + key, record + "\n")

    def read(self, key: str, first: int) -> str:
        # get() would wait for a missing key. This gives "-" back then, and never changes a list.
        text: str = self._store.compare_set(self._prefix + key, "-", "-").decode()
        return "".join(line + "\n" for line in text.split("\n")[first:-1])

    def erase(self, key: str) -> None:
        self._store.delete_key(self._prefix + key)


@functools.cache
def _load_bundled_libraries() -> None:
    """A wheel brings Gloo and what that needs. Once loaded, each is found by its name alone."""
    folder = Path(_core.__file__).parent / "lib"
    for name in ("nl-3", "nl-route-3", "ibverbs", "hiredis", "gloo"):
        for library in folder.glob(f"lib{name}.so.*"):
            ctypes.CDLL(str(library))


def _running_store(timeout: float) -> Any:
    """The store of torch.distributed or of torchrun, if either runs one.

    PyTorch is never asked to start one, as that would listen on every interface.
    """
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.distributed_c10d._get_default_store()
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return None
    host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    connect = importlib.import_module("torch.distributed").TCPStore
    return connect(host, port, is_master=False, timeout=timedelta(seconds=timeout))


def meeting(url: str | None, store: Any, address: str | None, timeout: float) -> _core.Meeting:
    _load_bundled_libraries()
    is_launched = "MASTER_ADDR" in os.environ and from_environment(None, "WORLD_SIZE", 1) > 1
    if store is not None:
        store = TorchStore(store, "tilewright/")
    elif url is None and is_launched:
        # All ranks of a launched job make their groups and workers in the same order.
        name = f"{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}/{next(_jobs)}"
        if (running := _running_store(timeout)) is not None:
            store = TorchStore(running, f"tilewright/{name}/")
        else:
            host, port = os.environ["MASTER_ADDR"], os.environ.get("MASTER_PORT", "29500")
            url = f"tcp://[{host}]:{port}/{name}"
    return _core.Meeting(None if url is None else os.fsencode(url), store, address, timeout)


def from_environment(given: int | None, variable: str, default: int) -> int:
    return int(os.environ.get(variable, default)) if given is None else given


def index_of(choice: str, choices: Sequence[str], name: str) -> int:
    if choice not in choices:
        raise ValueError(f"{name} is {choice!r}; expected {', '.join(map(repr, choices))}")
    return choices.index(choice)


def closer(owner: object, handle: _core.Group | _core.DiLoCo) -> Callable[[], None]:
    """Closes `handle` when it is called, when `owner` goes, or when Python ends.

    A forked child, such as a data loader's, has none of the handle's threads, and leaves it alone.
    """
    process = os.getpid()

    def close() -> None:
        if os.getpid() == process:
            handle.close()
        else:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(handle))

    return weakref.finalize(owner, close)
