"""accelerate() on norms, gates, RoPE and the loss; skipping layers, and undoing it."""

import copy
import functools
import pickle
from collections import Counter

import pytest
import torch
from torch import nn

from served import CallCounter, assert_served
from tilewright.torch import accelerate, restore, unserved

pytestmark = pytest.mark.filterwarnings("error:.*left to PyTorch")


@pytest.fixture
def make(device):
    transformers = pytest.importorskip("transformers", reason="needs transformers")

    def model(family="llama", **options):
        config = transformers.AutoConfig.for_model(
            family, vocab_size=50, hidden_size=32, intermediate_size=48, num_hidden_layers=1,
            num_attention_heads=4, num_key_value_heads=2, head_dim=8, tie_word_embeddings=True,
            bos_token_id=None, eos_token_id=None, **options,
        )  # fmt: skip
        return transformers.AutoModelForCausalLM.from_config(config).to(device).train()

    return model


@pytest.fixture
def ids(device):
    return torch.randint(1, 50, (2, 9), device=device)


def calls(function, *args, **kwargs):
    with CallCounter() as counter:
        function(*args, **kwargs)
    return counter.calls


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_pytorchs_norms(device, dtype, autocast):
    layers = [nn.LayerNorm(8), nn.LayerNorm((3, 8), bias=False), nn.RMSNorm(8)]
    x = torch.randn(2, 3, 8, device=device, dtype=dtype) / 100  # so that eps matters
    for stock in (*layers, nn.RMSNorm(8, 0.1, elementwise_affine=False)):
        for parameter in stock.to(device, dtype).parameters():
            nn.init.normal_(parameter)
        ours = accelerate(copy.deepcopy(stock))
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            assert calls(ours, x) == {"norm": 1}
            torch.testing.assert_close(ours(x), stock(x))


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3"])
def test_language_models(make, ids, family):
    stock = make(family)
    assert_served(stock, lambda model: model(ids).logits, 1)
    served = calls(accelerate(stock), ids)
    assert (served["norm"], served["gate"], served["rope"]) == (5 if family == "qwen3" else 3, 1, 1)
    assert not calls(make(family), ids)


@pytest.mark.parametrize("options", [{}, {"num_items_in_batch": 5}])
def test_fused_loss(make, ids, options):
    stock = make()
    ours = pickle.loads(pickle.dumps(accelerate(copy.deepcopy(stock), fuse_loss=True)))
    labels = ids.masked_fill(ids < 10, -100)
    found, expected = (model(ids, labels=labels, **options) for model in (ours, stock))
    assert found.logits is None
    torch.testing.assert_close(found.loss, expected.loss)
    torch.testing.assert_close(
        torch.autograd.grad(found.loss, ours.parameters()),
        torch.autograd.grad(expected.loss, stock.parameters()),
    )
    torch.testing.assert_close(ours.eval()(ids, labels=labels).logits, expected.logits)


def test_fused_loss_compiled_under_autocast(device, make, ids):
    ours, graphs = accelerate(make(), fuse_loss=True), []
    compiled = torch.compile(
        ours, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True
    )
    with torch.autocast(device, torch.bfloat16):
        losses = [model(ids, labels=ids, use_cache=False).loss for model in (compiled, ours)]
    torch.testing.assert_close(*losses)
    for op in ("norm", "gate", "rope", "linear_cross_entropy"):
        assert f"torch.ops.tilewright.{op}" in graphs[0].code


def test_what_cannot_be_served_is_left_and_listed(make, ids):
    stock = make(hidden_act="tanh")
    with pytest.warns(UserWarning, match="its activation is Tanh"):
        ours = accelerate(copy.deepcopy(stock), fuse_loss=True)
    ours.lm_head.register_forward_hook(lambda *_: None)
    assert set(unserved(ours)) == {"", "model.layers.0.mlp"}
    with pytest.warns(UserWarning, match="left to PyTorch"):
        torch.testing.assert_close(ours(ids, labels=ids).logits, stock(ids).logits)


def test_skip_and_restore(make, ids):
    model = make()
    before = [(type(layer), set(vars(layer))) for layer in model.modules()]
    assert calls(accelerate(model, skip=["model.layers.0"]), ids) == {"norm": 1, "matmul": 1}
    restore(accelerate(model, fuse_loss=True))
    assert [(type(layer), set(vars(layer))) for layer in model.modules()] == before
    assert not calls(model, ids)


@pytest.mark.parametrize("autocast", [False, True])
def test_softmax(device, autocast):
    stock, x = nn.Softmax(-1), torch.randn(3, 5, 8, device=device).bfloat16()
    ours = accelerate(copy.deepcopy(stock))
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        assert calls(ours, x) == {"softmax": 1}
        torch.testing.assert_close(ours(x), stock(x))
    with pytest.warns(UserWarning, match="its dim is 1"):
        assert torch.equal(accelerate(nn.Softmax(1))(x), x.softmax(1))


def test_a_wrapped_forward_is_restored_too(make, ids):
    model = make()
    expected = model(ids, labels=ids).logits
    for layer in accelerate(model, fuse_loss=True).modules():
        layer.forward = functools.partial(layer.forward)
    assert not calls(restore(model), ids, labels=ids)
    assert torch.equal(model(ids, labels=ids).logits, expected)


@pytest.mark.parametrize("part", ["mlp", "self_attn"])
def test_under_autocast_a_skipped_part_gets_float32(device, make, ids, part):
    model, seen = accelerate(make()), []
    accelerate(model, skip=[f"model.layers.0.{part}"])
    first = model.model.layers[0].get_submodule(part + (".up_proj" if part == "mlp" else ".q_proj"))
    first.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].dtype))
    with torch.autocast(device, torch.bfloat16):
        model(ids)
    assert seen == [torch.float32]


def test_a_global_hook_sees_every_call_and_type(device, make, ids):
    def watch(model):
        seen = []

        def note(layer, _, result):
            if layer in model.modules():
                seen.append((type(layer).__name__, getattr(result, "dtype", None)))

        hook = nn.modules.module.register_module_forward_hook(note)
        with hook, torch.autocast(device, torch.bfloat16):
            model(ids)
        return Counter(seen)

    model = make()
    expected = watch(model)
    with pytest.warns(UserWarning, match="its activation has hooks"):
        assert watch(accelerate(model)) == expected
