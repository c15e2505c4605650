"""Packed sequences, which are [tokens, H, D] in this interface and [1, H, tokens, D] in ours."""

from typing import Any, NamedTuple

from torch import Tensor


class Packing(NamedTuple):
    """Arguments of tilewright.attention()."""

    query_starts: Tensor
    key_starts: Tensor
    max_queries: int
    max_keys: int

    @staticmethod
    def of(query_starts: Tensor, key_starts: Tensor, max_queries: int, max_keys: int) -> "Packing":
        return Packing(query_starts.int(), key_starts.int(), int(max_queries), int(max_keys))

    def arguments(self, **others: Any) -> dict[str, Any]:
        others["query_starts"], others["key_starts"], others["max_queries"], others["max_keys"] = (
            self
        )
        return others


def by_head(x: Tensor) -> Tensor:
    return x.transpose(0, 1).unsqueeze(0)


def by_token(x: Tensor) -> Tensor:
    return x.squeeze(0).transpose(0, 1).contiguous()
