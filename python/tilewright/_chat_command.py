"""`tilewright chat`. It is Python because the files' templates are Jinja."""

import argparse
import contextlib
import importlib
import io
import sys
from collections.abc import Iterator

from tilewright._model import Conversation, ModelFile, Sampling


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "tilewright chat",
        description="Chat with a language model, a line for each turn."
        " Ctrl-C stops a reply, and Ctrl-D the chat.",
    )
    add = parser.add_argument
    add("MODEL", help="A GGUF file")
    add("--system", help="The system prompt")
    add("-n", "--tokens", type=int, default=-1, help="The most tokens in a reply; -1: no limit")
    add("--temp", type=float, default=0, help="The temperature; 0, the default, is greedy")
    add("--top-k", type=int, default=0, help="Draw among this many of the likeliest tokens")
    add("--top-p", type=float, default=1, help="Draw among the likeliest, up to this chance")
    add("--seed", type=int, help="The seed of the draws; without it, a random one")
    add("--context", type=int, help="The most tokens in all; else what fits")
    add("--device", default="cpu", help="cpu, cuda[:N] or hip[:N]")
    options = parser.parse_args(arguments)
    if options.tokens < -1:
        parser.error(f"-n is {options.tokens}; expected a count, or -1 for no limit")
    return options


def _turns() -> Iterator[str]:
    """The lines of stdin that are not blank."""
    is_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if is_terminal:
        with contextlib.suppress(ImportError):
            importlib.import_module("readline")  # gives input() editing and a history
    with contextlib.suppress(EOFError):
        while True:
            line = input("> " if is_terminal else "").removeprefix("\ufeff")
            if line.strip():
                yield line


def _report(error: Exception) -> None:
    print(f"tilewright: {error}", file=sys.stderr)


def _chat(options: argparse.Namespace) -> None:
    limit = None if options.tokens == -1 else options.tokens
    sampling = Sampling(
        temperature=options.temp, top_k=options.top_k, top_p=options.top_p, seed=options.seed
    )
    # A bad template fails before the weights are read, and bad settings before any typing.
    file = ModelFile(options.MODEL, options.device)
    system = [] if options.system is None else [{"role": "system", "content": options.system}]
    file.template.encode([*system, {"role": "user", "content": ""}])
    chat = Conversation(file, options.context)
    chat.generate([0], 0, **sampling)
    for turn in _turns():
        try:
            for text in chat.stream_chat(turn, limit, system=options.system, **sampling):
                print(text, end="", flush=True)
        except KeyboardInterrupt:
            pass
        except ValueError as error:
            if not sys.stdin.isatty():
                raise
            _report(error)  # a person can try another line, and keeps the chat
        print(flush=True)
        if chat.stop_reason == "context":
            raise ValueError(f"the context of {chat.context} tokens is full")


def main(arguments: list[str]) -> int:
    # UTF-8 in any locale, as in the other commands, and any kind of line end.
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogateescape", newline=None)
    try:
        _chat(_parse(arguments))
    except KeyboardInterrupt:
        return 130
    except (MemoryError, OSError, RuntimeError, ValueError) as error:
        _report(error)
        return 1
    return 0
