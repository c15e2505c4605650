"""Fine-tunes ResNet-18 on the CPU twice, with Tilewright and with PyTorch, and compares them.

Both take the same made-up pictures, of stripes whose angle is the class. It fails if the losses
part. Each runs in a process of its own, so that its peak memory is its own too.
"""

import argparse
import math
import multiprocessing
import resource
import statistics
import sys
import time
from collections import OrderedDict

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

import tilewright.torch

CLASSES = 4


class Block(nn.Module):
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        stride = filters // channels
        self.conv1 = nn.Conv2d(channels, filters, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(filters)
        self.conv2 = nn.Conv2d(filters, filters, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(filters)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(channels, filters, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(filters))

    def forward(self, x: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return functional.relu(change + self.downsample(x), inplace=True)


def load_resnet(name: str) -> nn.Module:
    """With the names of timm's and torchvision's checkpoints, and a new last layer."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    for index, width in enumerate((64, 128, 256, 512), 1):
        first = Block(max(width // 2, 64), width)
        layers[f"layer{index}"] = nn.Sequential(first, Block(width, width))
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    model = nn.Sequential(layers)
    model.load_state_dict(load_file(hf_hub_download(name, "model.safetensors")))
    model.fc = nn.Linear(512, CLASSES)
    return model


def make_batch(count: int, size: int) -> tuple[Tensor, Tensor]:
    labels = torch.arange(count) % CLASSES
    angles = (labels * math.pi / CLASSES).view(-1, 1, 1, 1)
    steps = torch.arange(size) / 3
    waves = steps * angles.cos() + steps[:, None] * angles.sin() + 7 * torch.rand(count, 3, 1, 1)
    return waves.sin() + torch.randn(count, 3, size, size) / 2, labels


def train(contender: str, options: argparse.Namespace) -> list[float]:
    """Prints the speed and the memory, and returns the losses."""
    torch.manual_seed(0)
    model = load_resnet(options.weights)
    if options.channels_last:
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if contender == "tilewright":
        tilewright.torch.accelerate(model)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    losses, seconds = [], []
    for _ in range(options.steps):
        images, labels = make_batch(options.batch, options.size)
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=options.autocast):
            loss = functional.cross_entropy(model(images), labels)
        torch.autograd.backward(loss)
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    mebibytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    line = f"{contender:12}{options.batch / statistics.median(seconds):7.1f} images/s"
    line += f"{mebibytes:7.0f} MiB at the peak"
    print(line, " losses:", *(f"{loss:.3f}" for loss in losses), flush=True)
    return losses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="timm/resnet18.a1_in1k", help="on Hugging Face")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--autocast", action="store_true", help="to bfloat16")
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        ours, stock = (pool.apply(train, (each, options)) for each in ("tilewright", "eager"))
    limit = 0.05 if options.autocast else 0.01
    return 0 if all(abs(a - b) < limit * stock[0] for a, b in zip(ours, stock, strict=True)) else 1


if __name__ == "__main__":
    sys.exit(main())
