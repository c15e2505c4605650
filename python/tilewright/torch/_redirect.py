"""Redirects one layer's calls of scaled_dot_product_attention, and no other layer's.

The layer's methods that make such calls are found by the names in their code, and run under a torch
function mode. A mode adds about a microsecond to every op under it, so it covers nothing more.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn, overrides
from torch._C import _is_torch_function_mode_enabled
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from tilewright.torch._sdpa import scaled_dot_product_attention

PRECISION = "_tilewright_precision"  # an attribute of each served attention layer

_REGISTRY = "ALL_ATTENTION_FUNCTIONS"  # transformers'
_CALLS = {"scaled_dot_product_attention", "dispatch_attention_fn"}  # PyTorch's and diffusers'


class Redirect(overrides.TorchFunctionMode):
    def __init__(self, layer: nn.Module) -> None:
        self.precision = getattr(layer, PRECISION, None)

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.scaled_dot_product_attention:
            return scaled_dot_product_attention(*args, **(kwargs or {}), precision=self.precision)
        if is_dynamo_compiling() and function is Tensor.unflatten:
            function = torch.unflatten  # Dynamo cannot follow the method's call of super()
        return function(*args, **kwargs) if kwargs else function(*args)


def redirected(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def with_redirect(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        with Redirect(self):
            return method(self, *args, **kwargs)

    return with_redirect


def is_innermost_mode() -> bool:
    """Whether an op of ours would take the dispatcher's slow route for a Redirect's sake."""
    return (
        not is_dynamo_compiling()
        and _is_torch_function_mode_enabled()
        and type(overrides._get_current_function_mode()) is Redirect
    )


def call_outside(function: Callable[..., Any], *args: Any) -> Any:
    """Calls a function without the innermost mode."""
    with overrides._pop_mode_temporarily():
        return function(*args)


def attending_methods(layer_class: type) -> dict[str, set[str]]:
    """Those of forward() and the methods it calls that attend, each with the words in its code."""
    return _search_class(layer_class)


@functools.cache
def _search_class(layer_class: type) -> dict[str, set[str]]:
    # A layer of diffusers hands its work to a processor, which users may replace.
    signs = {*_CALLS, _REGISTRY, *(["processor"] if hasattr(layer_class, "set_processor") else [])}
    methods: dict[str, set[str]] = {}
    waiting = ["forward"]
    while waiting:
        name = waiting.pop()
        method = inspect.getattr_static(layer_class, name, None)
        if name not in methods and _is_foreign_function(method):
            methods[name] = _words(method, set())
            waiting += methods[name]
    return {name: words for name, words in methods.items() if words & signs}


def can_use_registry(layer: nn.Module) -> bool:
    """Whether a layer of transformers attends only through the function that its config names."""
    return hasattr(layer, "config") and attends_by_registry(type(layer))


def attends_by_registry(layer_class: type) -> bool:
    shared = getattr(sys.modules.get("transformers.modeling_utils"), _REGISTRY, None)
    if not hasattr(shared, "register"):
        return False
    words = _attending_words(layer_class)
    own = getattr(sys.modules.get(layer_class.__module__), _REGISTRY, None)
    return own is shared and _REGISTRY in words and not words & {*_CALLS, "sdpa"}


def implementation_bar(layer: nn.Module) -> str | None:
    """Why a served layer of transformers will not call PyTorch's attention."""
    name = getattr(getattr(layer, "config", None), "_attn_implementation", "sdpa")
    if name in ("sdpa", "tilewright") or _REGISTRY not in _attending_words(type(layer)):
        return None
    return f"its attn_implementation is {name!r}"


def _attending_words(layer_class: type) -> set[str]:
    return {word for words in attending_methods(layer_class).values() for word in words}


def _is_foreign_function(value: object) -> bool:
    """PyTorch's layers are served by their class, and our functions need no redirecting."""
    if not isinstance(value, FunctionType):
        return False
    return (value.__module__ or "").partition(".")[0] not in ("torch", "tilewright")


def _words(function: Any, visited: set[FunctionType]) -> set[str]:
    """The names and strings in a function's code, and in that of the global functions it names."""
    function = inspect.unwrap(function)
    if not _is_foreign_function(function) or function in visited:
        return set()
    visited.add(function)
    words = set(_code_words(function.__code__))
    helpers = filter(_is_foreign_function, map(function.__globals__.get, words))
    return words.union(*(_words(helper, visited) for helper in helpers))


def _code_words(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_words(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant
        elif isinstance(constant, (tuple, frozenset)):
            yield from (item for item in constant if isinstance(item, str))
