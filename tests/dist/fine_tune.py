"""One of four workers, which fine-tune a model's last layer on Python's reference manual twice, on
the same tokens: with an all-reduce at every step, and with DiLoCo. Prints the results as JSON."""

import copy
import hashlib
import json
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tilewright.torch

WORKERS, STEPS, HELD_OUT, TOKENS = 4, 200, 12, 128
folder, url, address, rank = *sys.argv[1:4], int(sys.argv[4])
meeting = {"rank": rank, "address": address, "timeout": 600}


def own_sequences():
    """Many topics repeat each other, so each paragraph is taken once."""
    paragraphs = dict.fromkeys(part for text in topics.values() for part in text.split("\n\n"))
    ids = torch.tensor(AutoTokenizer.from_pretrained(folder)("\n\n".join(paragraphs)).input_ids)
    ids = ids[: len(ids) // TOKENS * TOKENS].view(-1, TOKENS)
    return ids[torch.randperm(len(ids))][rank::WORKERS][: HELD_OUT + STEPS]


def split(model, ids):
    """The frozen layers run once. Returns their output, and the model that is left."""
    body = model.model
    layers, norm = body.layers, body.norm
    body.layers, body.norm = layers[:-1], torch.nn.Identity()
    hidden = torch.cat([body(part, use_cache=False).last_hidden_state for part in ids.split(8)])
    body.layers, body.norm = layers[-1:].float().requires_grad_(), norm
    return hidden, model


def loss_of(model, index):
    with torch.autocast("cpu", torch.bfloat16):
        return model(inputs_embeds=hidden[[index]], labels=ids[[index]], use_cache=False).loss


@torch.no_grad()
def held_out_loss(model):
    own = torch.stack([loss_of(model, index) for index in range(HELD_OUT)]).mean()
    return group.all_reduce(own, "mean").item()


def bytes_on_the_wire():
    return int(Path("/sys/class/net/eth0/statistics/tx_bytes").read_text())


def fine_tune(model, uses_diloco):
    weights = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
    before = bytes_on_the_wire()
    if uses_diloco:
        options = {"url": f"{url}/diloco", "workers": WORKERS, "exchange": "fp8", **meeting}
        tilewright.torch.DiLoCo(model, optimizer, inner_steps=40, **options)
    for step in range(STEPS):
        loss_of(model, HELD_OUT + step % (len(ids) - HELD_OUT)).backward()
        for parameter in [] if uses_diloco else weights:
            group.all_reduce(parameter.grad, "mean")
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    sent = bytes_on_the_wire() - before
    digest = hashlib.sha256(b"".join(one.detach().numpy().tobytes() for one in weights))
    return {"loss": held_out_loss(model), "bytes": sent, "weights": digest.hexdigest()[:16]}


torch.manual_seed(0)
torch.set_num_threads(1)
group = tilewright.dist.Group(f"{url}/group", size=WORKERS, **meeting)
ids = own_sequences()
whole = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).requires_grad_(False)
hidden, top = split(whole, ids)
results = {"sequences": len(ids), "first_loss": held_out_loss(top)}
for name in ("diloco", "all_reduce"):
    results[name] = fine_tune(copy.deepcopy(top), name == "diloco")
print(json.dumps(results))
