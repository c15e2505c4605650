"""Making a GGUF file with weights of another type."""

from collections.abc import Callable

from tilewright import _core
from tilewright._paths import AnyPath, c_path, existing_c_path


def quantize(
    source: AnyPath,
    out: AnyPath,
    type: str,
    *,
    progress: Callable[[int, int], object] | None = None,
) -> None:
    """Converts a GGUF file or a Hugging Face folder. `out` changes only on success.

    `type` is "q4_0", "q5_0", "q8_0", "q4_k", "q6_k", "f16", "bf16" or "f32". `progress` gets the
    weights done and the weights in all; an exception from it stops the work.
    """
    _core.quantize(existing_c_path(source), c_path(out), type, progress or (lambda *_: None))
