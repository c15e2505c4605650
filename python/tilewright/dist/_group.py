"""Collectives among a fixed group of processes."""

from typing import Any, Literal, get_args

from tilewright import _core
from tilewright._arrays import Array
from tilewright.dist._meeting import closer, from_environment, index_of, meeting

Reduction = Literal["sum", "mean", "max", "min"]
_REDUCTIONS = get_args(Reduction)


class Group:
    """Returns once all `size` ranks have met, at `url` or in a torch.distributed `store`.

    Under torchrun it needs no arguments. `address` is this machine's, the only one that is
    listened on: by default TILEWRIGHT_ADDRESS, else loopback. With `nccl=False`, CUDA tensors go
    through the host.

    All ranks make the same calls in the same order, and get the same bits. If they differ in the
    call, type or size, all raise ValueError. A peer that dies, or is silent for `timeout` seconds,
    raises ConnectionError, after which the group is of no more use.
    """

    def __init__(
        self,
        url: str | None = None,
        rank: int | None = None,
        size: int | None = None,
        *,
        store: Any = None,
        address: str | None = None,
        timeout: float = 60,
        nccl: bool = True,
    ) -> None:
        self.rank = from_environment(rank, "RANK", 0)
        self.size = from_environment(size, "WORLD_SIZE", 1)
        place = meeting(url, store, address, timeout)
        self._group = _core.create_group(place, self.rank, self.size, nccl)
        self._close = closer(self, self._group)

    def all_reduce(self, x: Array, op: Reduction = "sum") -> Array:
        """Replaces x with its reduction over all ranks, and returns it."""
        self._group.all_reduce(x, index_of(op, _REDUCTIONS, "op"))
        return x

    def broadcast(self, x: Array, root: int = 0) -> Array:
        """Replaces x with the root's, and returns it."""
        self._group.broadcast(x, root)
        return x

    def all_gather(self, x: Array, *, out: Array | None = None) -> Array:
        """Every rank's x, joined along the first axis."""
        result: Array = self._group.all_gather(x, out)
        return result

    def reduce_scatter(self, x: Array, op: Reduction = "sum", *, out: Array | None = None) -> Array:
        """This rank's part of the reduced x, which is cut evenly along its first axis."""
        result: Array = self._group.reduce_scatter(x, index_of(op, _REDUCTIONS, "op"), out)
        return result

    def barrier(self) -> None:
        self._group.barrier()

    @property
    def bytes_sent(self) -> int:
        """The tensor bytes that this rank has handed to Gloo."""
        return self._group.bytes_sent()

    def close(self) -> None:
        self._close()

    def __enter__(self) -> "Group":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
