"""Trains the models of the camera and the microphone examples, on signals that it makes up.

Usage: train.py        (needs torch)
"""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

FRAME, HOP, BANDS, HISTORY = 256, 160, 24, 8


def stripes(side: int = 32) -> tuple[Tensor, Tensor]:
    """Images whose stripes run across, down, or along a diagonal."""
    ways, widths = torch.randint(3, (32,)), torch.randint(3, 9, (32, 1, 1))
    row, column = torch.meshgrid(torch.arange(side), torch.arange(side), indexing="ij")
    places = torch.stack([row, column, row + column])[ways] + torch.randint(16, (32, 1, 1))
    return (places // widths % 2 * 0.6 + 0.3 * torch.rand(32, side, side))[:, None], ways


def whistles() -> tuple[Tensor, Tensor]:
    """16-bit samples of noise alone, or with a triangle wave whose pitch rises or falls."""
    kinds, ticks = torch.randint(3, (32,)), torch.arange(FRAME + (HISTORY - 1) * HOP)
    slopes = torch.tensor([0, 1, -1])[kinds, None] * (0.3 + 0.4 * torch.rand(32, 1))
    hertz = 1200 + 1600 * torch.rand(32, 1) + slopes * (ticks - len(ticks) / 2)
    wave = 4 * (hertz.cumsum(1) / 16000 % 1 - 0.5).abs() - 1
    loudness = (kinds[:, None] > 0) * (3000 + 9000 * torch.rand(32, 1))
    return (wave * loudness + 512 * (torch.rand(wave.shape) - 0.5)).short(), kinds


class Ear(nn.Module):
    """Takes 20 ms of samples, and judges the latest frames of their log-mel spectrogram."""

    def __init__(self) -> None:
        super().__init__()
        edges = 700 * (torch.linspace(0.5, 1.9, BANDS + 2).exp() - 1)
        hertz, gaps = torch.linspace(0, 8000, FRAME // 2 + 1), edges.diff()[:, None]
        rising, falling = hertz - edges[:-2, None], edges[2:, None] - hertz
        self.register_buffer("bank", torch.minimum(rising / gaps[:-1], falling / gaps[1:]).relu())
        self.register_buffer("tail", torch.zeros(FRAME - HOP))
        self.register_buffer("history", torch.zeros(BANDS, HISTORY))
        self.judge = nn.Sequential(
            *(nn.Conv2d(1, 8, (5, HISTORY)), nn.ReLU(), nn.MaxPool2d((BANDS - 4, 1))),
            *(nn.Flatten(), nn.Linear(8, 3)),
        )

    def features(self, x: Tensor) -> Tensor:
        window = torch.hann_window(FRAME)
        spectrum = torch.stft(x, FRAME, HOP, window=window, center=False, return_complex=True)
        return (self.bank @ spectrum.abs().square() + 0.01).log() / 4

    def forward(self, samples: Tensor) -> Tensor:
        x = torch.cat([self.tail, samples / 32768])
        self.tail.copy_(x[-len(self.tail) :])
        self.history.copy_(torch.cat([self.history, self.features(x)], 1)[:, -HISTORY:])
        return self.judge(self.history[None, None]).argmax()


class Eye(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.judge = nn.Sequential(
            *(nn.Conv2d(1, 4, 3, 2, 1), nn.ReLU(), nn.Conv2d(4, 8, 3, 2, 1), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)),
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.judge(image).argmax()


def train(network: nn.Module, batch: Callable[[], tuple[Tensor, Tensor]]) -> None:
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(500):
        inputs, labels = batch()
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(network(inputs), labels)
        loss.backward()
        optimizer.step()
    print(f"the last loss is {loss:.4f}")


def save(model: nn.Module, example: Tensor, name: str) -> None:
    program = torch.export.export(model.eval(), (example,))
    program.example_inputs = None
    # Stack traces name the folders of the exporting machine.
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, Path(__file__).with_name(name))


def main() -> None:
    torch.manual_seed(0)
    eye, ear = Eye(), Ear()

    def heard() -> tuple[Tensor, Tensor]:
        samples, kinds = whistles()
        return ear.features(samples / 32768)[:, None], kinds

    train(eye.judge, stripes)
    train(ear.judge, heard)
    save(eye, torch.zeros(1, 1, 96, 96), "stripes.pt2")
    save(ear, torch.zeros(2 * HOP, dtype=torch.int16), "whistles.pt2")


if __name__ == "__main__":
    main()
