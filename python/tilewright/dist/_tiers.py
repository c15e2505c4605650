"""Arrays kept on a device, in host memory or on disk, or discarded and recomputed."""

import ctypes
import os
import weakref
from collections.abc import Callable
from typing import Any, Generic, Literal, NamedTuple, get_args

import numpy as np

from tilewright import _core
from tilewright._arrays import Array, is_tensor
from tilewright.dist._meeting import index_of

Tier = Literal["device", "host", "disk"]
Hint = Literal["hot", "warm", "cold", "ice"]
_PLACES: tuple[str, ...] = (*get_args(Tier), "discarded")


class Usage(NamedTuple):
    """What one tier holds."""

    bytes: int
    buffers: int
    capacity: int


_owners: "weakref.WeakSet[Tiers | Stored[Any]]" = weakref.WeakSet()


def _leave_to_parent() -> None:
    """A forked child must never free these: it would remove its parent's files."""
    for owner in _owners:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)


def _contiguous(array: Any) -> Any:
    if is_tensor(array):
        return array.detach().contiguous()
    return np.asarray(array, order="C") if isinstance(array, np.ndarray) else array


class Stored(Generic[Array]):
    """A copy of an array, from Tiers.put(). Its memory or file is freed with this object."""

    def __init__(self, stored: _core.Stored, recompute: Callable[[], Array] | None) -> None:
        self._stored = stored
        _owners.add(self)
        self._recompute = recompute
        ready: list[Array] = []
        self._ready = ready
        if recompute is not None:
            self._refill = lambda: _contiguous(ready.pop() if ready else recompute())
            stored.set_recompute(self._refill)

    @property
    def tier(self) -> str:
        """Where it is now: "device", "host", "disk" or "discarded"."""
        return _PLACES[self._stored.tier()]

    def get(self, *, out: Array | None = None) -> Array:
        """Brings it to the device, recomputing it if it was discarded, and returns a copy."""
        # Computed before room is taken for it, so that a chain holds one buffer at a time.
        if self._recompute is not None and self.tier == "discarded":
            self._ready.append(self._recompute())
        try:
            array: Array = self._stored.get(out)
        finally:
            self._ready.clear()
        return array

    def move(self, tier: Tier) -> None:
        """Starts a move, and returns at once."""
        self._stored.move(index_of(tier, get_args(Tier), "tier"))

    def wait(self) -> None:
        """Waits for its moves. If one failed this raises, and the array is whole where it was."""
        self._stored.wait()

    def set_hint(self, hint: Hint) -> None:
        self._stored.set_hint(index_of(hint, get_args(Hint), "hint"))

    def discard(self) -> None:
        """Frees it until the next get(). It must have been put with `recompute`."""
        self._stored.discard()


class Tiers:
    """A device's memory, the host's, and a `folder` on disk, each with an optional limit.

    A full tier makes room by moving arrays one tier down: the coldest first, then the longest
    unused.
    """

    def __init__(
        self,
        device: object = "cpu",
        *,
        folder: str | os.PathLike[str] | None = None,
        device_bytes: int | None = None,
        host_bytes: int | None = None,
        disk_bytes: int | None = None,
    ) -> None:
        limits = {"device_bytes": device_bytes, "host_bytes": host_bytes, "disk_bytes": disk_bytes}
        for name, limit in limits.items():
            if limit is not None and limit < 1:
                raise ValueError(f"{name} is {limit}; expected None, or 1 or more")
        self._tiers = _core.create_tiers(
            str(device),
            None if folder is None else os.fsencode(folder),
            *(limit or 0 for limit in limits.values()),
        )
        _owners.add(self)

    def put(
        self, array: Array, *, hint: Hint = "warm", recompute: Callable[[], Array] | None = None
    ) -> Stored[Array]:
        """Copies in an array that is on the device. `recompute` makes it a checkpoint."""
        stored = self._tiers.put(_contiguous(array), index_of(hint, get_args(Hint), "hint"))
        return Stored(stored, recompute)

    def usage(self) -> dict[str, Usage]:
        """By tier, and for "discarded"."""
        return {name: Usage(*row) for name, row in zip(_PLACES, self._tiers.usage(), strict=True)}
