"""The docs' examples run, but for fragments of C, which only compile."""

import os
import re
import runpy
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from test_docs import PAGES, ROOT

import tilewright.torch

BUILD = Path(tilewright.__file__).parents[2]
CC = [os.environ.get("CC", "cc"), "-Wall", "-Werror", f"-I{ROOT}/include", "-xc", "-"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def a_module():
    names = ["body", "lm_head", "condition_embedder", "proj_out"]
    return {"model": torch.nn.ModuleDict({name: torch.nn.Linear(16, 16) for name in names})}


def model_files():
    script = runpy.run_path(ROOT / "bench/random_model.py")
    shape = script["SHAPES"]["tiny"]._replace(vocabulary=4000)
    script["write_random_model"](Path("model.gguf"), shape, "q8_0")
    file = tilewright.read_gguf("model.gguf")
    # Random weights fill the context with each reply, so this chat forgets them.
    chat = {"llama.context_length": 2048, "tokenizer.chat_template": "{{ messages[-1].content }}"}
    tilewright.write_gguf("smollm.gguf", file.metadata | chat, file.tensors)
    return {}


def matmul_operands():
    x0, x1, y0, y1, weight = np.ones((5, 16, 16), np.float32)
    fp8 = weight.astype(ml_dtypes.float8_e4m3fn)
    return {
        **{"x0": x0, "x1": x1, "y0": y0, "y1": y1, "bias": weight[0], "x8": fp8, "w8": fp8},
        **{"row_scales": weight[:, :1], "column_scales": weight[:1], "tokens": x0},
        "experts": np.stack([weight, weight]),
        "ends": np.array([5, 16], np.int32),
        "weights": tilewright.MatrixList([weight, weight]),
    }


# What the examples of a page take for granted.
GIVEN = {
    "README": a_module,
    "gguf": model_files,
    "matmul": matmul_operands,
    "models": model_files,
    "quantizers": a_module,
}
GIVEN_IN_C = """
#include <stdio.h>
#include <tilewright/tilewright.h>
float a[4], out[4];
void* out_on_gpu;
tw_device cpu;
tw_context context;
tw_tensor q_view, out_view, lse_view, d_out_view, d_q_view, d_k_view, d_v_view, total, total_lse,
    part, part_lse, key_pages, value_pages, lengths_view, table_view, new_k_view, new_v_view;
const tw_tokens* prompt;
"""
ARGS = {"attention": "tw_attention_args args;", "c-api": "tw_matmul_args args;"}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem
)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__", "tw": tilewright, "tilewright": tilewright}
    names |= GIVEN.get(page.stem, dict)()
    for block in blocks(page, "python"):
        exec(block, names)


def c_blocks(are_whole):
    return [
        pytest.param(page, block, id=page.stem)
        for page in PAGES
        for block in blocks(page, "c")
        if ("int main(" in block) == are_whole
    ]


@pytest.mark.parametrize(("page", "program"), c_blocks(are_whole=True))
def test_c_programs_run(page, program, tmp_path):
    command = [*CC, f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltilewright", "-o", page.stem]
    subprocess.run(command, input=program, text=True, cwd=tmp_path, check=True)
    printed = subprocess.check_output(tmp_path / page.stem, text=True, cwd=tmp_path)
    for expected in re.findall(r"printf\(.*; /\* (.*) \*/", program):
        assert expected in printed


@pytest.mark.parametrize(("page", "fragment"), c_blocks(are_whole=False))
def test_c_fragments_compile(page, fragment):
    program = f"{GIVEN_IN_C}{ARGS.get(page.stem, '')}\nvoid example(void) {{\n{fragment}}}\n"
    subprocess.run([*CC, "-fsyntax-only"], input=program, text=True, check=True)
