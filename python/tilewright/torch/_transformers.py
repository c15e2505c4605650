"""Serves transformers' attention layers through its registry of attention functions.

That keeps a layer's many small ops from under the mode. Only the layer is told of our function: the
model's config, which other models may share, goes on naming "sdpa" and making the masks for it.
"""

from typing import Any

from torch import nn
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from tilewright.torch._redirect import Redirect


class ConfigView:
    """A config as a served layer sees it. Pickles refer to this class by its module and name."""

    def __init__(self, config: Any) -> None:
        vars(self)["_config"] = config

    def __getattr__(self, name: str) -> Any:
        return getattr(self._config, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._config, name, value)

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return ConfigView, (self._config,)

    @property
    def _attn_implementation(self) -> Any:
        name = self._config._attn_implementation
        return "tilewright" if name == "sdpa" else name


def _attend(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    with Redirect(module):
        return ALL_ATTENTION_FUNCTIONS["sdpa"](module, *args, **kwargs)


ALL_ATTENTION_FUNCTIONS.register("tilewright", _attend)
