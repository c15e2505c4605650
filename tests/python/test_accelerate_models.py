"""accelerate() on tiny models of transformers and diffusers, with random weights."""

import copy

import pytest
import torch

from served import CallCounter, assert_served
from tilewright.torch import accelerate

pytestmark = pytest.mark.filterwarnings("error:.*left to PyTorch")

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "bos_token_id": None,
    "eos_token_id": None,
}
CONFIGS = {
    "llama": {"num_key_value_heads": 2, "intermediate_size": 32},
    "gpt2": {},
    "bert": {"intermediate_size": 32},
}


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers", reason="needs transformers")


@pytest.fixture
def make(transformers, device):
    def model(family, kind=transformers.AutoModel, **options):
        config = transformers.AutoConfig.for_model(family, **SIZES, **CONFIGS[family])
        return kind.from_config(config, **options).to(device).eval()

    return model


@pytest.fixture
def ids(device):
    return torch.randint(1, 50, (2, 9), device=device)


@pytest.mark.parametrize("family", CONFIGS)
@pytest.mark.parametrize("padded", [False, True])
def test_transformers(make, ids, family, padded):
    mask = torch.ones_like(ids)
    mask[0, 6:] = not padded
    assert_served(make(family), lambda model: model(ids, attention_mask=mask)[0], 2)


def test_generation_from_a_padded_batch(transformers, make, ids):
    mask = torch.ones_like(ids)
    mask[0, :3] = 0
    options = {"attention_mask": mask, "max_new_tokens": 4, "do_sample": False, "pad_token_id": 0}
    stock = make("llama", transformers.AutoModelForCausalLM)
    assert_served(stock, lambda model: model.generate(ids, **options), 8)


def test_a_model_that_shares_the_config_is_untouched(make, ids):
    ours = accelerate(make("llama"))
    other = type(ours)(ours.config).to(ids.device)
    with CallCounter() as counter:
        other(ids)
    assert not counter.calls


def test_a_clone_follows_its_own_config(make, ids):
    ours = accelerate(make("llama"), attention="8bit").requires_grad_(False)
    clone = copy.deepcopy(ours)
    clone.set_attn_implementation("eager")
    with CallCounter() as counter:
        ours(ids), clone(ids)
    assert (counter.calls["attention"], counter.precisions) == (2, {"8bit"})
    with pytest.warns(UserWarning, match="attn_implementation is 'eager'"):
        accelerate(clone)


def test_transformers_checkpointing_with_dropout(make, ids):
    model = accelerate(make("gpt2")).train()
    gradients = []
    for _ in range(2):
        torch.manual_seed(1)
        loss = model(ids, use_cache=False)[0][..., 0].sum()
        gradients.append(torch.autograd.grad(loss, model.parameters()))
        # The method's name differs between versions of transformers.
        enable = getattr(model, "activation_checkpointing_enable", None)
        (enable or model.gradient_checkpointing_enable)({"use_reentrant": False})
    torch.testing.assert_close(*gradients)


def assert_compiles(model, call, count):
    compiled = torch.compile(
        model, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True
    )
    graphs = []
    torch.testing.assert_close(call(compiled), call(model))
    assert graphs[0].code.count("torch.ops.tilewright.attention") == count


def test_transformers_compiled(make, ids):
    assert_compiles(accelerate(make("llama")), lambda model: model(ids, use_cache=False)[0], 2)


def test_diffusers(device):
    diffusers = pytest.importorskip("diffusers", reason="needs diffusers")
    stock = diffusers.WanTransformer3DModel(
        num_attention_heads=2,
        attention_head_dim=12,
        in_channels=4,
        out_channels=4,
        text_dim=16,
        freq_dim=16,
        ffn_dim=32,
        num_layers=1,
        rope_max_seq_len=32,
    ).to(device)
    video, text = torch.randn(1, 4, 2, 8, 8, device=device), torch.randn(1, 6, 16, device=device)
    step = torch.tensor([3], device=device)

    def call(model):
        return model(video, step, text, return_dict=False)[0]

    with torch.backends.cudnn.flags(allow_tf32=False):
        assert_served(stock, call, 2)
        assert_compiles(accelerate(stock), call, 2)
