"""From a chat's messages to tokens, through the Jinja template in a GGUF file."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

from tilewright._gguf import read_gguf
from tilewright._paths import AnyPath
from tilewright._tokenizer import Tokenizer

_CONTROL_KINDS = (2, 3)  # of tokenizer.ggml.token_type
_BREAK = "\ud800"  # in no UTF-8 text, so it is ours to put inside a name and take out again


class ChatTemplate:
    """Only the template writes control tokens: in a message, their names stay text."""

    def __init__(self, path: AnyPath, tokenizer: Tokenizer) -> None:
        metadata = read_gguf(path).metadata
        source = metadata.get("tokenizer.chat_template")
        if not isinstance(source, str):
            raise ValueError("the file has no tokenizer.chat_template, so its model cannot chat")
        self._source = source
        self._tokenizer = tokenizer
        names = metadata["tokenizer.ggml.tokens"]
        kinds = metadata["tokenizer.ggml.token_type"].tolist()
        controls = {name for name, kind in zip(names, kinds, strict=True) if kind in _CONTROL_KINDS}
        longest_first = sorted(filter(None, controls), key=len, reverse=True)
        self._control = re.compile("(" + ("|".join(map(re.escape, longest_first)) or "(?!)") + ")")
        self._variables = {
            f"{role}_token": names[metadata[key]]
            for role in ("bos", "eos")
            if (key := f"tokenizer.ggml.{role}_token_id") in metadata
        }
        start = metadata.get("tokenizer.ggml.bos_token_id")
        self._start = [token for token in tokenizer.encode("", True)[:1] if token == start]

    def encode(self, messages: list[dict[str, Any]]) -> list[int]:
        """The tokens up to where the assistant's next reply begins."""
        for message in messages:
            if not all(isinstance(message.get(key), str) for key in ("role", "content")):
                raise ValueError(f"a message is {message!r}; expected text as role and content")
        text = _render(self._source, messages=self._broken(messages), **self._variables)
        ids = []
        for index, piece in enumerate(self._control.split(text)):
            ids += self._tokenizer.encode(piece.replace(_BREAK, ""), parse_special=index % 2 == 1)
        # Some templates leave the start token to the tokenizer.
        return ids if ids[: len(self._start)] == self._start else self._start + ids

    def _broken(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._control.sub(lambda name: _BREAK.join(name[0]), value)
        if isinstance(value, Mapping):
            return {key: self._broken(item) for key, item in value.items()}
        return list(map(self._broken, value)) if isinstance(value, list | tuple) else value


def _render(source: str, **variables: Any) -> str:
    """With the settings and helpers that templates written for transformers expect."""
    # Jinja takes as long to import as all the rest of the package.
    import jinja2.sandbox

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False, **options}
    )
    # {% generation %} only marks the assistant's text, for training.
    source = re.sub(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})", r"\1with\2", source)
    try:
        return environment.from_string(source).render(
            add_generation_prompt=True,
            raise_exception=refuse,
            strftime_now=lambda pattern: datetime.now().strftime(pattern),
            tools=None,
            documents=None,
            **variables,
        )
    except Exception as error:  # a template is a program, which can fail in any way
        raise ValueError(f"the file's chat template failed: {error}") from error
