"""Text to tokens and back."""

import operator
from collections.abc import Iterable, Iterator
from typing import SupportsIndex

from tilewright import _core
from tilewright._paths import AnyPath, existing_c_path


def _flags(*settings: bool) -> int:
    return sum(1 << bit for bit, is_set in enumerate(settings) if is_set)


class Tokenizer:
    """The tokenizer of a GGUF file. Threads can share one."""

    def __init__(self, path: AnyPath) -> None:
        self._tokenizer = _core.open_tokenizer(existing_c_path(path))

    def __len__(self) -> int:
        return self._tokenizer.size()

    def encode(
        self, text: str, add_special: bool = False, *, parse_special: bool = True
    ) -> list[int]:
        """The tokens of `text`.

        `add_special` adds the start and end tokens that the file asks for. Without
        `parse_special`, the name of a control token is plain text.
        """
        return self._tokenizer.encode(str.encode(text), _flags(add_special, parse_special))

    def decode(self, ids: Iterable[SupportsIndex], *, skip_special: bool = False) -> str:
        """The text of some tokens. Bytes that form no character become U+FFFD."""
        decoder = self._tokenizer.decoder(_flags(skip_special))
        return decoder.push(list(map(operator.index, ids)), True)

    def stream(
        self,
        ids: Iterable[SupportsIndex],
        *,
        skip_special: bool = False,
        continuation: bool = False,
    ) -> Iterator[str]:
        """Yields whole characters as soon as their tokens arrive.

        With `continuation`, the tokens follow earlier text, so a first space is kept.
        """
        decoder = self._tokenizer.decoder(_flags(skip_special, continuation))
        for token in ids:
            if text := decoder.push([operator.index(token)], False):
                yield text
        if text := decoder.push([], True):
            yield text
