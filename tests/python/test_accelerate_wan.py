"""The block of diffusers' Wan, whose small steps accelerate() joins to the ops beside them."""

import copy

import pytest
import torch

from served import CallCounter, assert_served
from tilewright.torch import accelerate, unserved

wan = pytest.importorskip("diffusers.models.transformers.transformer_wan", reason="needs diffusers")


def block_and_inputs(device, steps=(), **options):
    block = wan.WanTransformerBlock(64, 160, 2, **options).to(device)
    angles = wan.WanRotaryPosEmbed(32, (1, 1, 1), 8).to(device)(torch.empty(1, 1, 2, 3, 4))
    shapes = [(2, 24, 64), (2, 515, 64), (2, *steps, 6, 64)]
    return block, (*(torch.randn(shape, device=device) for shape in shapes), angles)


def change_error(found, expected, x):
    return ((found - expected).norm() / (expected - x).norm()).item()


@pytest.mark.parametrize(
    ("options", "attentions"),
    [({"cross_attn_norm": True}, 2), ({"steps": [24]}, 2), ({"added_kv_proj_dim": 64}, 3)],
)
def test_results_and_gradients_are_those_of_diffusers(device, options, attentions):
    block, inputs = block_and_inputs(device, **options)
    assert_served(block, lambda model: model(*inputs), attentions)


@pytest.mark.parametrize("steps", [(), (24,)])
def test_in_fp8_each_input_is_quantised_once_with_its_norm(device, steps):
    stock, inputs = block_and_inputs(device, steps, cross_attn_norm=True)
    block = accelerate(copy.deepcopy(stock), linear="fp8")
    with torch.no_grad():
        with CallCounter() as counter:
            found = block(*inputs)
        compiled = torch.compile(block, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(compiled(*inputs), found)
    # Ten weights and seven inputs; the norms left are those of q and k.
    assert (counter.calls["quantize_rows"], counter.calls["norm"]) == (17, 4)
    assert 0.01 < change_error(found, stock(*inputs), inputs[0]) < 0.07
    assert change_error(found, block(*inputs), inputs[0]) < 0.02  # with a gradient, in steps


@pytest.mark.parametrize("part", ["attn1", "attn1.to_out.0", "ffn", "ffn.net.0", "ffn.net.1"])
def test_a_part_with_a_hook_is_called(device, part):
    stock, inputs = block_and_inputs(device)
    block = accelerate(copy.deepcopy(stock), linear="fp8")
    for model in (stock, block):
        model.get_submodule(part).register_forward_hook(lambda _, __, result: -3 * result)
    with torch.no_grad():
        assert change_error(block(*inputs), stock(*inputs), inputs[0]) < 0.07


def test_a_block_whose_norm_is_skipped_is_listed():
    stock, inputs = block_and_inputs("cpu")
    with pytest.warns(UserWarning, match="one of its norms"):
        block = accelerate(copy.deepcopy(stock), skip=["norm3"])
    assert list(unserved(block)) == ["", "norm3"]
    with pytest.warns(UserWarning, match="the modulation of a Wan block"):
        torch.testing.assert_close(block(*inputs), stock(*inputs))


@pytest.mark.filterwarnings("ignore:.*left to PyTorch")
def test_a_block_whose_norm_is_offloaded_is_listed():
    library = pytest.importorskip("accelerate", reason="needs Hugging Face's accelerate")
    block, _ = block_and_inputs("cpu", cross_attn_norm=True)
    library.cpu_offload(accelerate(block), torch.device("cpu"))
    assert "one of its norms" in unserved(block)[""]
