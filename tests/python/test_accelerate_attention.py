"""accelerate() on the attention of torch.nn, and of users' own layers."""

import copy
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from served import CallCounter, assert_served
from tilewright.torch import accelerate

pytestmark = [
    pytest.mark.filterwarnings("error:.*left to PyTorch"),
    pytest.mark.filterwarnings("ignore:.*(nested tensors|mismatched key_padding_mask)"),
]


def attend(x, dropout):
    return functional.scaled_dot_product_attention(x, x, x, dropout_p=dropout, is_causal=True)


class Own(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.project = nn.Linear(8, 8)
        self.dropout = dropout
        self.recomputes = False

    def forward(self, x):
        return checkpoint(self.mix, x, use_reentrant=False) if self.recomputes else self.mix(x)

    def mix(self, x):
        return attend(self.project(x), self.dropout)


class Recomputing(nn.Module):
    def forward(self, x):
        return checkpoint(attend, x, 0.5, use_reentrant=False)


@pytest.mark.parametrize("batch", [(), (3,)], ids=["unbatched", "batched"])
@pytest.mark.parametrize("masking", ["none", "padding", "per head", "both", "causal"])
@pytest.mark.parametrize(
    "options", [{}, {"batch_first": True, "kdim": 6, "vdim": 6, "bias": False}], ids=str
)
def test_multihead_attention(device, options, masking, batch):
    layer = nn.MultiheadAttention(8, 2, device=device, **options)
    query, key = (torch.randn(*batch, *x, device=device) for x in ((5, 8), (7, layer.kdim)))
    if batch and not layer.batch_first:
        query, key = query.transpose(0, 1), key.transpose(0, 1)
    padding = torch.rand(*batch, 7, device=device) * torch.arange(7, device=device) > 2
    future = torch.ones(5, 7, dtype=torch.bool, device=device).triu(1)
    masks = {
        "none": {},
        "padding": {"key_padding_mask": padding},
        "per head": {"attn_mask": torch.randn(6 if batch else 2, 5, 7, device=device)},
        "both": {"key_padding_mask": padding, "attn_mask": future, "is_causal": True},
        "causal": {"attn_mask": future, "is_causal": True},
    }[masking]
    assert_served(layer, lambda model: model(query, key, key, need_weights=False, **masks)[0], 1)


def test_attention_weights_come_from_pytorch():
    stock, x = nn.MultiheadAttention(8, 2), torch.randn(5, 8)
    with pytest.warns(UserWarning, match="need_weights"):
        torch.testing.assert_close(accelerate(copy.deepcopy(stock))(x, x, x), stock(x, x, x))


@pytest.mark.parametrize("training", [False, True])
def test_transformer_layers(device, training):
    stock = nn.Transformer(8, 2, 2, 1, 16, dropout=0.0, batch_first=True, device=device)
    source, target = torch.randn(2, 3, 5, 8, device=device)
    padding = torch.arange(5, device=device) >= torch.tensor([[4], [1], [3]], device=device)
    future = nn.Transformer.generate_square_subsequent_mask(5, device)
    with torch.set_grad_enabled(training):
        assert_served(
            stock.train(training),
            lambda model: model(source, target, tgt_mask=future, src_key_padding_mask=padding),
            4,
        )


def test_a_users_own_layer(device):
    x = torch.randn(2, 5, 8, device=device)
    assert_served(Own().to(device), lambda model: model(x), 1)


def test_checkpointing_repeats_dropout(device):
    model = accelerate(Own(dropout=0.5).to(device))
    x = torch.randn(2, 5, 8, device=device)
    gradients = []
    for model.recomputes in (False, True):
        torch.manual_seed(1)
        gradients.append(torch.autograd.grad(model(x).square().sum(), model.parameters()))
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


def test_attention_that_would_be_recomputed_without_us_is_left():
    with pytest.warns(UserWarning, match="it checkpoints"):
        assert type(accelerate(Recomputing())) is Recomputing


@pytest.mark.parametrize("make", [Own, partial(nn.TransformerEncoderLayer, 8, 2, 16, 0.0)])
def test_compile_export_and_8bit(make):
    model, x = accelerate(make()), torch.randn(2, 5, 8)
    graphs = []

    def backend(module, inputs):
        graphs.append(module.code)
        return module

    assert torch.equal(torch.compile(model, backend=backend, fullgraph=True)(x), model(x))
    for code in (*graphs, torch.export.export(model, (x,)).graph_module.code):
        assert code.count("torch.ops.tilewright.attention") == 1

    accelerate(model, attention="8bit")
    for records, precision in ((False, "8bit"), (True, None)):
        with torch.set_grad_enabled(records), CallCounter() as counter:
            model(x)
        assert counter.precisions == {precision}


def test_an_error_leaves_no_mode_behind():
    with pytest.raises(ValueError, match="expected b to have 3 rows"):
        accelerate(Own())(torch.ones(3, 3))
    assert torch._C._len_torch_function_stack() == 0


def test_an_unknown_precision():
    with pytest.raises(ValueError, match="attention is 'int8'"):
        accelerate(Own(), attention="int8")
