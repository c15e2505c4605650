"""Fits a small network with DiLoCo. Each worker sees data of its own.

    torchrun --nproc-per-node 2 examples/train_diloco.py

Or as plain Python, in as many terminals as you like. Start and kill them at any time:

    python examples/train_diloco.py --url file:///tmp/run --rounds 1000 --timeout 5
"""

import argparse

import torch

import tilewright.torch


def loss_on(model: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.mse_loss(model(x), torch.sin(3 * x))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--timeout", type=float, default=60)
    options = parser.parse_args()

    model = torch.nn.Sequential(torch.nn.Linear(1, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    diloco = tilewright.torch.DiLoCo(
        model, optimizer, inner_steps=25, url=options.url, timeout=options.timeout
    )

    torch.seed()
    while (rounds := diloco.status.rounds) < options.rounds:
        optimizer.zero_grad()
        torch.autograd.backward(loss_on(model, 2 * torch.rand(32, 1) - 1))
        optimizer.step()
        if (status := diloco.status).rounds > rounds:
            loss = loss_on(model, torch.linspace(-1, 1, 100)[:, None]).item()
            line = f"round {status.rounds}: {status.contributors} workers, loss {loss:.5f}\n"
            print(line, end="", flush=True)


if __name__ == "__main__":
    main()
