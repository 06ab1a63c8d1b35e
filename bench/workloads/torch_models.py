"""The reference training workloads in hand-written PyTorch, with the shapes of keras_models.py.

The batch already sits in a tensor and no metrics are kept, so these figures flatter the peer.
"""

import itertools
import time

import torch
from torch import nn
from torch.nn import functional as F

from bench.runner.memory import PeakGrowth

GPU_STEPS = 20


class Recurrent(nn.Module):
    def __init__(self, features, units, depth, heads):
        super().__init__()
        dropout = 0.2 if depth > 1 else 0.0
        self.rnn = nn.LSTM(features, units, depth, batch_first=True, dropout=dropout)
        self.head = nn.Linear(units, heads)

    def forward(self, x, y):
        return F.binary_cross_entropy_with_logits(self.head(self.rnn(x)[0][:, -1]).float(), y)


class Classifier(nn.Sequential):
    def forward(self, x, y):
        return F.cross_entropy(super().forward(x).float(), y)


class Albert(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Sequential(
            nn.Embedding(30_000, 128), nn.LayerNorm(128), nn.Linear(128, 768)
        )
        self.block = nn.TransformerEncoderLayer(768, 12, 3072, 0.0, "gelu", batch_first=True)
        self.words = nn.Sequential(
            nn.Linear(768, 128), nn.GELU(), nn.LayerNorm(128), nn.Linear(128, 30_000)
        )

    def forward(self, x, y):
        h = self.embed(x)
        for _ in range(12):
            h = self.block(h)
        return F.cross_entropy(self.words(h).flatten(0, 1).float(), y.flatten())


def convnet():
    stages = [(nn.Conv2d(a, b, 3), nn.ReLU(), nn.MaxPool2d(2)) for a, b in ((1, 32), (32, 64))]
    model = Classifier(*stages[0], *stages[1], nn.Flatten(), nn.Dropout(), nn.Linear(1600, 10))
    x = torch.rand(128, 1, 28, 28).to(memory_format=torch.channels_last)
    return model.to(memory_format=torch.channels_last), x, torch.randint(10, (128,))


def dense(batch, *widths):
    stack = [m for a, b in itertools.pairwise(widths) for m in (nn.Linear(a, b), nn.ReLU())]
    return (
        Classifier(*stack[:-1]),
        torch.rand(batch, widths[0]),
        torch.randint(widths[-1], (batch,)),
    )


WORKLOADS = {
    "lstm": lambda: (Recurrent(40, 128, 1, 1), torch.randn(256, 300, 40), torch.rand(256, 1)),
    "forecast": lambda: (Recurrent(16, 150, 2, 6), torch.randn(552, 60, 16), torch.rand(552, 6)),
    "mlp": lambda: dense(2048, 784, 112, 112, 62),
    "small": lambda: dense(32, 784, 128, 10),
    "convnet": convnet,
    "albert": lambda: (Albert(), *torch.randint(30_000, (2, 2, 512))),
}


def prepare(name, policy, on_gpu, steps):
    """As in keras_models.py."""
    torch.set_flush_denormal(True)
    device = torch.accelerator.current_accelerator().type if on_gpu else "cpu"
    model, x, y = (part.to(device) for part in WORKLOADS[name]())
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    steps = steps or GPU_STEPS
    half = None if policy == "float32" else getattr(torch, policy.removeprefix("mixed_"))

    def turn(threads=None):
        if threads:
            torch.set_num_threads(threads)
        began = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            with torch.autocast(device, half, enabled=half is not None):
                loss = model(x, y)
            loss.backward()
            optimizer.step()
        if on_gpu:
            torch.accelerator.synchronize()
        return (time.perf_counter() - began) / steps

    return {"turn": turn, "memory": PeakGrowth().mb}
