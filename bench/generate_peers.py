"""What generate.py times beside us on the CPU: llama.cpp, and a plain read of memory."""

import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray


class MemoryRead:
    """The most that a token can hope for. NumPy gives huge pages, and PyTorch the threads."""

    def __init__(self) -> None:
        self._words = torch.from_numpy(np.ones(1 << 28, np.int32))

    def bytes_per_second(self) -> float:
        passes = 4
        start = time.perf_counter()
        for _ in range(passes):
            self._words.amax()
        return passes * self._words.nbytes / (time.perf_counter() - start)


class LlamaCpp:
    """Times what llama-bench does: given tokens go in, and none is sampled."""

    def __init__(self, path: Path, context: int, flash_attention: bool) -> None:
        import llama_cpp

        self.name = "llama.cpp" + (", flash attention" if flash_attention else "")
        self._model = llama_cpp.Llama(
            str(path),
            n_ctx=context,
            n_threads=torch.get_num_threads(),
            n_threads_batch=torch.get_num_threads(),
            flash_attn=flash_attention,
            verbose=False,
        )

    def time_prompt(self, prompt: list[int]) -> float:
        """Tokens a second."""
        self._model.reset()
        start = time.perf_counter()
        self._model.eval(prompt)
        return len(prompt) / (time.perf_counter() - start)

    def last_logits(self, prompt: list[int]) -> NDArray[np.float32]:
        import llama_cpp

        self.time_prompt(prompt)
        logits = llama_cpp.llama_get_logits_ith(self._model.ctx, -1)
        return np.ctypeslib.as_array(logits, (1, self._model.n_vocab())).copy()

    def time_generation(self, prompt: list[int], tokens: list[int]) -> float:
        """Tokens a second, one at a time, after the prompt."""
        self.time_prompt(prompt)
        start = time.perf_counter()
        for token in tokens:
            self._model.eval([token])
        return len(tokens) / (time.perf_counter() - start)


def load_peers(path: Path, context: int) -> list[LlamaCpp]:
    if find_spec("llama_cpp") is None:
        print("  for a peer, pip install llama-cpp-python, which builds llama.cpp for this CPU")
        return []
    return [LlamaCpp(path, context, flash_attention) for flash_attention in (False, True)]
