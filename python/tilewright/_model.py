"""Running the language model of a GGUF file."""

import operator
import os
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from tilewright import _core
from tilewright._chat import ChatTemplate
from tilewright._paths import AnyPath, existing_c_path
from tilewright._tokenizer import Tokenizer

if TYPE_CHECKING:
    from typing_extensions import Unpack

Tokens = Iterable[SupportsIndex]
Messages = Iterable[Mapping[str, Any]]

_STOP_REASONS = {-1: "end", -2: "max_tokens", -3: "context"}


class Sampling(TypedDict, total=False):
    temperature: float  # 0, the default, picks the likeliest token
    top_k: int  # 0: all
    top_p: float
    seed: int | None  # None: a random one
    ignore_end: bool  # go on past the tokens that end a text or a turn


class ModelInfo(NamedTuple):
    architecture: str
    vocabulary_size: int
    trained_context: int
    weight_bytes: int
    cache_bytes_per_token: int


class ModelFile:
    """What conversations share. Each part is read when it is first needed."""

    def __init__(self, path: AnyPath, device: object) -> None:
        self.path = os.path.realpath(existing_c_path(path))
        self._device = str(device)

    @cached_property
    def packed(self) -> _core.Model:
        return _core.open_model(self.path, self._device)

    @cached_property
    def info(self) -> ModelInfo:
        return ModelInfo(*self.packed.describe())

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.path)

    @cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.path, self.tokenizer)


class Conversation:
    """One sequence of tokens and its cache. Calls from several threads take turns."""

    def __init__(self, file: ModelFile, context: int | None) -> None:
        size = 0 if context is None else _integer(context, "context")
        self._file = file
        self._state = file.packed.conversation(size)
        self._lock = threading.RLock()
        self._calls = 0
        self.messages: list[dict[str, Any]] = []  # of the chat so far
        self.stop_reason: str | None = None  # "end", "max_tokens" or "context"

    @property
    def info(self) -> ModelInfo:
        return self._file.info

    @property
    def tokenizer(self) -> Tokenizer:
        return self._file.tokenizer

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its continuation can have."""
        return self._state.context()

    @property
    def cached_tokens(self) -> int:
        return self._state.length()

    def conversation(self, context: int | None = None) -> "Conversation":
        """A new one, on the same weights."""
        return Conversation(self._file, context)

    def logits(self, ids: Tokens, *, last: int | None = None) -> NDArray[np.float32]:
        """[tokens, vocabulary]: the logits that follow each token, or each of the `last` ones.

        With `last`, the tokens before those come from the cache if it holds them.
        """
        prompt = self._checked(ids)
        if last is not None and not 0 <= last <= len(prompt):
            raise ValueError(f"last is {last}; expected 0 to {len(prompt)}, the number of tokens")
        out = np.empty((len(prompt) if last is None else last, self.info.vocabulary_size), "f4")
        with self._lock:
            self._calls += 1
            self._state.logits(prompt, out)
        return out

    @overload
    def generate(
        self, prompt: str, max_tokens: int | None = 256, **sampling: "Unpack[Sampling]"
    ) -> str: ...
    @overload
    def generate(
        self, prompt: Tokens, max_tokens: int | None = 256, **sampling: "Unpack[Sampling]"
    ) -> list[int]: ...
    def generate(
        self, prompt: str | Tokens, max_tokens: int | None = 256, **sampling: "Unpack[Sampling]"
    ) -> str | list[int]:
        """What follows the prompt: text for text, and tokens for tokens."""
        with self._lock:
            pieces = self.stream(prompt, max_tokens, **sampling)
            return "".join(pieces) if isinstance(prompt, str) else list(pieces)

    def stream(
        self, prompt: str | Tokens, max_tokens: int | None = 256, **sampling: "Unpack[Sampling]"
    ) -> Iterator[Any]:
        """Yields what generate() returns, as it comes."""
        is_text = isinstance(prompt, str)
        ids = self.tokenizer.encode(prompt, True) if isinstance(prompt, str) else prompt
        with self._lock:
            # So that a seed gives the same result whatever came before.
            tokens = self._start(ids, max_tokens, reuses_cache=False, **sampling)
        if is_text:
            return self.tokenizer.stream(tokens, skip_special=True, continuation=True)
        return tokens

    def chat(
        self,
        message: str | Messages,
        max_tokens: int | None = None,
        *,
        system: str | None = None,
        **sampling: "Unpack[Sampling]",
    ) -> str:
        """The model's reply, which is added to `messages`.

        Text is the user's next turn. A list of {"role": ..., "content": ...} is the whole chat.
        `system` sets the system prompt from this turn on.
        """
        with self._lock:
            return "".join(self.stream_chat(message, max_tokens, system=system, **sampling))

    def stream_chat(
        self,
        message: str | Messages,
        max_tokens: int | None = None,
        *,
        system: str | None = None,
        **sampling: "Unpack[Sampling]",
    ) -> Iterator[str]:
        """Yields what chat() returns, as it comes. A reply that is cut short is kept as it is."""
        with self._lock:
            if isinstance(message, str):
                message = [*self.messages, {"role": "user", "content": message}]
            messages = _copied(message)
            if system is not None:
                others = [turn for turn in messages if turn.get("role") != "system"]
                messages = [{"role": "system", "content": system}, *others]
            ids = self.chat_tokens(messages)
            tokens = self._start(ids, max_tokens, reuses_cache=True, **sampling)
            reply = {"role": "assistant", "content": ""}
            self.messages = [*messages, reply]
        return _recorded(self.tokenizer.stream(tokens, skip_special=True), reply)

    def chat_tokens(self, messages: Messages) -> list[int]:
        """The prompt that the file's template makes of a chat, up to the assistant's next reply."""
        return self._file.template.encode(_copied(messages))

    def _checked(self, ids: Tokens) -> list[int]:
        """Refuses here what would not fit a C integer, or would take a huge array of logits."""
        if isinstance(ids, bytes | bytearray):
            raise TypeError("the prompt is bytes; expected text or tokens")
        prompt = list(map(operator.index, ids.tolist() if hasattr(ids, "tolist") else ids))
        if len(prompt) > self.context:
            raise ValueError(
                f"the prompt has {len(prompt)} tokens; the context holds {self.context}"
            )
        if (token := max(prompt, key=abs, default=0)).bit_length() > 31:
            raise ValueError(f"the prompt has the token {token}; expected one of the vocabulary")
        return prompt

    def _start(
        self,
        ids: Tokens,
        max_tokens: int | None,
        *,
        reuses_cache: bool,
        temperature: float = 0.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int | None = None,
        ignore_end: bool = False,
    ) -> Iterator[int]:
        prompt = self._checked(ids)
        limit = -1 if max_tokens is None else _integer(max_tokens, "max_tokens")
        if max_tokens is not None and limit < 0:
            raise ValueError(f"max_tokens is {max_tokens}; expected a count, or None for no limit")
        seed = secrets.randbits(64) if seed is None else operator.index(seed) % 2**64
        top_k = _integer(top_k, "top_k")
        self._calls += 1
        self.stop_reason = None
        if not reuses_cache:
            self._state.clear()
        self._state.start(prompt, limit, bool(ignore_end), temperature, top_k, top_p, seed)
        return self._tokens(self._calls)

    def _tokens(self, call: int) -> Iterator[int]:
        while True:
            with self._lock:
                if call != self._calls:
                    raise RuntimeError("a later call on the conversation has ended this stream")
                token = self._state.next()
            if token < 0:
                self.stop_reason = _STOP_REASONS[token]
                return
            yield token


class Model(Conversation):
    """The weights of a GGUF file on a device, with a first conversation.

    The context defaults to the trained one, or to less if that would not fit in memory.
    """

    def __init__(self, path: AnyPath, device: object = "cpu", context: int | None = None) -> None:
        super().__init__(ModelFile(path, device), context)


def _integer(value: object, name: str) -> int:
    if not isinstance(value, SupportsIndex):
        raise TypeError(f"{name} is {value!r}; expected an integer")
    if (number := operator.index(value)).bit_length() > 63:
        raise ValueError(f"{name} is {number}; expected one that fits 64 bits")
    return number


def _copied(messages: Messages) -> list[dict[str, Any]]:
    turns = list(messages)
    if not all(isinstance(turn, Mapping) for turn in turns):
        raise TypeError(f"the chat is {messages!r}; expected a list of dicts")
    return list(map(dict, turns))


def _recorded(pieces: Iterator[str], reply: dict[str, str]) -> Iterator[str]:
    for piece in pieces:
        reply["content"] += piece
        yield piece
