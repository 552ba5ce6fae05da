"""Writes the golden programs that a format version lacks, with PyTorch's or Micro's answers.

Usage: make_golden.py ARENITE FOLDER

A folder that exists is left alone: its programs stand for those that users hold.
"""

import copy
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from torch import Tensor, nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

SHAPE = (1, 3, 12, 12)
OPS = torch.ops.quantized_decomposed
TFLITE = Path(__file__).parent.parent / "fixtures" / "tflite"
TFLITE_CASES = [
    *(f"{kind}_int{bits}" for kind in ("layers", "functions", "recurrent") for bits in (8, 16)),
    *("movement_int8", "recurrent_float32", "signal", "detection", "chain"),
]


class Vision(nn.Module):
    """Each kind of layer that has a fused or an int8 operator."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.dense = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 16, 3, padding=1)
        self.depthwise = nn.Conv2d(16, 16, 3, padding=1, groups=16)
        self.mix, self.head = nn.Conv2d(16, 8, 1), nn.Linear(8, 12)

    def forward(self, image: Tensor) -> Tensor:
        x = F.avg_pool2d(F.relu(self.stem(image)), 3, 1)
        x = x + self.depthwise(F.relu(self.dense(x)))
        x = self.mix(F.max_pool2d(x, 2))
        return self.head(F.adaptive_avg_pool2d(x, 1).flatten(1))


class Everything(nn.Module):
    """Those layers, attention, a chain, a cond, a loop and state."""

    def __init__(self) -> None:
        super().__init__()
        self.vision = Vision()
        self.register_buffer("memory", torch.rand(1, 12))

    def forward(self, image: Tensor) -> Tensor:
        mixed = F.scaled_dot_product_attention(image, image, image)
        wide = mixed.repeat(1, 8, 1, 1)
        wide = (wide.tanh() * wide + wide.abs()).sigmoid()
        features = F.silu(self.vision(mixed) + wide.mean((1, 2)).cumsum(1))
        features = torch.cond(image.mean() > 0, torch.neg, torch.cos, (features,))
        _, features = torch.while_loop(
            lambda trips, _: trips < 3,
            lambda trips, x: (trips + 1, x.sin()),
            (torch.tensor(0), features),
        )
        self.memory.add_(features)
        return self.memory.clone()


class Rounded(nn.Module):
    """The layers that have a general integer operator, side by side, each between two roundings."""

    def __init__(self, dtype: torch.dtype, step: float) -> None:
        super().__init__()
        limits = torch.iinfo(dtype)
        self.coding = (step, 0, limits.min, limits.max, dtype)
        self.register_buffer("weight", torch.randint(-127, 127, (3, 1, 3, 3), dtype=torch.int8))
        self.register_buffer("wide", torch.randint(-127, 127, (6, 1, 3, 3), dtype=torch.int8))

    def round(self, x: Tensor) -> Tensor:
        return OPS.dequantize_per_tensor(OPS.quantize_per_tensor(x, *self.coding), *self.coding)

    def forward(self, image: Tensor) -> Tensor:
        x = self.round(image[..., :4, :4])
        weight, wide = (
            OPS.dequantize_per_tensor(it, 0.002, 0, -127, 127, torch.int8)
            for it in (self.weight, self.wide)
        )
        results = [
            F.conv2d(x, wide, groups=3),
            F.conv_transpose2d(x, weight, stride=2),
            x @ x,
            x * self.round(x[:, :1]),
            x.tanh(),
            x.softmax(-1),
            F.layer_norm(x, [4]),
            F.avg_pool2d(x, 2),
            F.max_pool2d(x, 2),
            F.adaptive_avg_pool2d(x, 3),
            x.mean((2, 3)),
            F.interpolate(x, scale_factor=2, mode="bilinear"),
        ]
        return torch.cat([self.round(y).flatten() for y in results])


class Spectral(nn.Module):
    """Each transform, a bank of filters, and a random number that changes no answer."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("bank", torch.rand(32, 33).triu().tril(2))

    def forward(self, image: Tensor) -> Tensor:
        window = torch.hann_window(64)
        spectrum = torch.stft(image.flatten() / 16, 64, 48, window=window, return_complex=True)
        mel = self.bank @ spectrum.abs().square()
        mixed = torch.fft.irfft(spectrum, dim=0).sum() + torch.fft.fft(image).abs().mean()
        return mel + mixed + torch.rand(1).floor()


def write_stream(folder: Path, module: nn.Module, signal: Tensor, flag: str, step: int) -> None:
    """Gives a signal's rows a few at a time. Only the last call has a recorded answer."""
    if folder.exists():
        return
    write(folder, module, [signal], 1e-4, ["mcu"], [flag, f"2={step}"])
    calls = {f"call{i}.in0": rows.numpy() for i, rows in enumerate(signal.split(step, 2))}
    calls[f"call{len(calls) - 1}.out0"] = module(signal).numpy()
    np.savez_compressed(folder / "calls.npz", **calls)


def quantized(module: nn.Module, images: list[Tensor]) -> tuple[nn.Module, float]:
    """The module in int8, and the step between its outputs."""
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    graph = torch.export.export(module, (images[0],)).module(check_guards=False)
    observed = prepare_pt2e(graph, xnnpack.XNNPACKQuantizer().set_global(config))
    for image in images:
        observed(image)
    module = convert_pt2e(observed)
    (dequantize,) = module.graph.output_node().all_input_nodes
    return module, dequantize.args[1]


def write(
    folder: Path,
    module: nn.Module,
    images: list[Tensor],
    atol: float,
    targets: list[str],
    flags: Sequence[str] = (),
) -> None:
    if folder.exists():
        return
    folder.mkdir(parents=True)
    (folder / "case.json").write_text(json.dumps({"atol": round(atol, 6)}) + "\n")
    instance = copy.deepcopy(module)
    calls: dict[str, np.ndarray] = {}
    for i, image in enumerate(images):
        calls |= {f"call{i}.in0": image.numpy(), f"call{i}.out0": instance(image).numpy()}
    np.savez_compressed(folder / "calls.npz", **calls)
    with tempfile.NamedTemporaryFile(suffix=".pt2") as export:
        program = torch.export.export(module, (images[0],))
        # Stack traces name the folders of the exporting machine.
        for part in program.graph_module.modules():
            for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
                node.meta.pop("stack_trace", None)
        torch.export.save(program, export.name)
        compile_into(folder, Path(export.name), targets, flags)


def compile_into(folder: Path, source: Path, targets: list[str], flags: Sequence[str] = ()) -> None:
    for target in targets:
        budget = ["--ram", "min"] if folder.name.endswith("chain") else []
        options = ["-o", str(folder / f"{target}.pte"), "--target", target, *budget, *flags]
        subprocess.run([sys.argv[1], "compile", source, *options], check=True)


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    images = [torch.randn(SHAPE) + shift for shift in (1, -1, 0.5)]
    root, every = Path(sys.argv[2]), ["portable", "host", "mcu"]
    write(root / "float", Everything().eval(), images, 1e-4, every)
    module, step = quantized(Vision().eval(), images)
    write(root / "int8", module, images, 1.1 * step, every)
    for name, dtype, step in [("int8", torch.int8, 0.05), ("int16", torch.int16, 0.001)]:
        write(root / f"rounded_{name}", Rounded(dtype, step), images, 1.1 * step, ["mcu"])
    chain = nn.Sequential(
        nn.Conv2d(3, 64, 2), nn.Conv2d(64, 64, 3, padding=1, groups=64), nn.AdaptiveAvgPool2d(1)
    )
    write(root / "float_chain", chain, images, 1e-4, ["mcu"])
    module, step = quantized(chain, images)
    write(root / "int8_chain", module, images, 1.1 * step, ["mcu"])
    write(root / "spectral", Spectral(), images, 1e-3, ["mcu"])
    padded = [nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 4, 3, padding=1)]
    wide = nn.Sequential(padded[0], nn.Upsample(scale_factor=2), padded[2], nn.AdaptiveAvgPool2d(1))
    write_stream(root / "feed", wide, images[0], "--feed", 3)
    write_stream(root / "slide", nn.Sequential(*padded), images[0], "--slide", 2)
    for name in ("decoder", "narrow_weights"):
        if not (folder := root / name).exists():
            export = TFLITE.parent / "exports" / name
            shutil.copytree(export, folder, ignore=shutil.ignore_patterns("*.pt2"))
            (folder / "case.json").write_text(json.dumps({"atol": 1e-4}) + "\n")
            compile_into(folder, export / "model.pt2", ["host"])
    for name in TFLITE_CASES:
        targets = ["host", "mcu"] if name == "layers_int8" else ["mcu"]
        if not (folder := root / f"tflite_{name}").exists():
            shutil.copytree(TFLITE / name, folder, ignore=shutil.ignore_patterns("*.tflite"))
            compile_into(folder, TFLITE / name / "model.tflite", targets)


if __name__ == "__main__":
    main()
