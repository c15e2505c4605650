"""accelerate() beside the other tools that people train with."""

import copy
import multiprocessing
import os

import pytest
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from served import CallCounter
from tilewright.torch import AdamW, accelerate, restore, served, unserved

transformers = pytest.importorskip("transformers", reason="needs transformers")
pytestmark = pytest.mark.filterwarnings("error:.*left to PyTorch")

OPS = {"matmul", "attention", "norm", "gate", "rope"}


@pytest.fixture
def stock(device):
    config = transformers.AutoConfig.for_model(
        "llama", vocab_size=50, hidden_size=32, intermediate_size=48, num_hidden_layers=1,
        num_attention_heads=4, num_key_value_heads=2, tie_word_embeddings=True, use_cache=False,
    )  # fmt: skip
    return transformers.AutoModelForCausalLM.from_config(config).to(device).train()


@pytest.fixture
def ours(stock):
    return accelerate(copy.deepcopy(stock), fuse_loss=True)


@pytest.fixture
def ids(device):
    return torch.randint(1, 50, (2, 9), device=device)


def gradients(model, ids, autocast=False, **options):
    """The loss and every gradient, as one vector."""
    model.zero_grad()
    with torch.autocast(ids.device.type, torch.bfloat16, enabled=autocast):
        loss = model(ids, labels=ids, **options).loss
    loss.backward()
    found = [each.grad.flatten() for each in model.parameters() if each.requires_grad]
    return torch.cat([loss.detach().view(1), *found])


def ops_of(model, ids):
    with CallCounter() as counter:
        model(ids)
    return set(counter.calls)


def test_autocast_is_as_near_to_float32_as_pytorchs(stock, ours, ids):
    exact = gradients(stock, ids)[1:]
    errors = [(gradients(model, ids, True)[1:] - exact).norm() for model in (ours, stock)]
    assert 0 < errors[0] <= 1.5 * errors[1]


@pytest.mark.parametrize("shape", [(4,), (2, 3, 4)])
def test_a_lowered_layer_has_second_derivatives(device, shape):
    layer = nn.Linear(4, 2, device=device)
    for each in layer.parameters():
        each.data = torch.randint_like(each, -1, 2)  # small whole numbers stay exact
    x = torch.randint(-1, 2, shape, device=device).float().requires_grad_()

    def derivatives(model):
        inputs = [x, *model.parameters()]
        with torch.autocast(device, torch.bfloat16):
            first = torch.autograd.grad(model(x).square().sum(), inputs, create_graph=True)
        return first, torch.autograd.grad(sum(each.sum() for each in first), inputs)

    torch.testing.assert_close(derivatives(accelerate(copy.deepcopy(layer))), derivatives(layer))


def test_the_residual_is_added_in_the_norm_unless_a_hook_watches(stock, ours, ids):
    def sums():
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            torch.testing.assert_close(ours(ids).logits, expected)
        return sum(event.name == "aten::add" for event in profile.events())

    expected, seen = stock(ids).logits, []
    fused = sums()
    ours.model.layers[0].post_attention_layernorm.register_forward_hook(lambda *_: seen.append(1))
    assert (sums(), seen) == (fused + 1, [1])


def test_compiled_whole(stock, ours, ids):
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(gradients(compiled, ids), gradients(stock, ids))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(ours, ids, reentrant):
    expected = gradients(ours, ids, True)
    # The method's name differs between versions of transformers.
    enable = getattr(ours, "activation_checkpointing_enable", None)
    (enable or ours.gradient_checkpointing_enable)({"use_reentrant": reentrant})
    torch.testing.assert_close(gradients(ours, ids, True), expected)


def test_a_cuda_graph_of_a_whole_step(device, ours, ids):
    if device != "cuda":
        pytest.skip("only CUDA has graphs")
    # Left to itself, transformers makes a mask only during a capture, which rounds differently.
    mask = torch.ones(2, 1, 9, 9, dtype=torch.bool, device=device).tril()

    def step(model, optimiser):
        gradients(model, ids, True, attention_mask=mask)
        optimiser.step()

    eager = copy.deepcopy(ours)
    pairs = [(model, AdamW(model.parameters(), max_grad_norm=1)) for model in (ours, eager)]
    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        step(*pairs[0])
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step(*pairs[0])
    step(*pairs[1])
    for _ in range(2):
        ids.random_(1, 50)
        graph.replay()
        step(*pairs[1])
    torch.testing.assert_close(ours.state_dict(), eager.state_dict())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_two_ranks_of_ddp(device, stock, ours, ids, tmp_path):
    if device != "cpu":
        pytest.skip("the ranks are forked, which CUDA does not allow")

    def rank(number):
        torch.set_num_threads(1)
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        distributed.init_process_group(
            "gloo", f"file://{tmp_path}/store", rank=number, world_size=2
        )
        model = DistributedDataParallel(ours)
        for _ in range(2):  # the second step fails if the first missed a gradient
            found = gradients(model, ids[number, None])
        torch.save(found, tmp_path / f"{number}.pt")

    ranks = [multiprocessing.get_context("fork").Process(target=rank, args=(n,)) for n in (0, 1)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(120)
        process.kill()
    for number in (0, 1):
        found = torch.load(tmp_path / f"{number}.pt")
        torch.testing.assert_close(found[1:], gradients(stock, ids)[1:])


@pytest.mark.parametrize("served_first", [False, True])
def test_lora(stock, ids, served_first):
    peft = pytest.importorskip("peft", reason="needs peft")

    def adapt(model):
        torch.manual_seed(1)
        # At PEFT's default of four times this size, random adapters swamp so small a model, and
        # float32 itself, PyTorch's too, can miss the tolerance against float64.
        config = peft.LoraConfig(
            r=2, lora_alpha=2, target_modules="all-linear", init_lora_weights=False
        )
        return peft.get_peft_model(model, config)

    ours = copy.deepcopy(stock)
    if served_first:
        ours = adapt(accelerate(ours, fuse_loss=True))
    else:
        ours = accelerate(adapt(ours), fuse_loss=True)
    stock = adapt(stock)
    assert ops_of(ours, ids) == OPS
    assert ours(ids, labels=ids).logits is None
    torch.testing.assert_close(gradients(ours, ids), gradients(stock, ids))
    torch.testing.assert_close(ours.merge_and_unload()(ids).logits, stock(ids).logits)


@pytest.mark.parametrize("served_first", [False, True])
def test_offload(device, stock, ids, served_first):
    library = pytest.importorskip("accelerate", reason="needs Hugging Face's accelerate")
    expected = stock.eval()(ids).logits
    steps = [lambda model: library.cpu_offload(model, torch.device(device)), accelerate]
    for step in reversed(steps) if served_first else steps:
        step(stock)
    assert stock.lm_head.weight.is_meta
    assert (ops_of(stock, ids), unserved(stock)) == (OPS, {})
    torch.testing.assert_close(stock(ids).logits, expected)
    assert not ops_of(restore(stock), ids)
    library.hooks.remove_hook_from_module(stock, recurse=True)
    assert ops_of(accelerate(stock.to(device)), ids) == OPS


def test_saving_loading_and_moving(device, stock, ours, ids, tmp_path):
    ours.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path).to(device)
    assert (loaded.config.architectures, served(loaded)) == (["LlamaForCausalLM"], {})
    torch.testing.assert_close(loaded(ids).logits, stock(ids).logits)
    for each in stock.parameters():
        each.data = torch.randn_like(each).bfloat16().float() / 8
    ours.load_state_dict(stock.state_dict())
    for each in ours.parameters():
        each.data = each.data.to("cpu", torch.bfloat16)
    ours.to("cpu").to(device, torch.float32)
    assert served(ours)["lm_head"] == "Linear"
    torch.testing.assert_close(gradients(ours, ids), gradients(stock, ids))
