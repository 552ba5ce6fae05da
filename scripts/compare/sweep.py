"""Exports samples of every operator in PyTorch's OpInfo database, and counts those that run right.

Usage: sweep.py write DIR [DTYPE [NAME...]]      (needs torch and expecttest)
       sweep.py check DIR ARENITE [FLAG...]
       sweep.py stock DIR                        (needs executorch)

`write` makes a folder for each operator that PyTorch can export, with a few samples in one graph.
`check` runs each, prints those that are refused or wrong, and then the counts. With DECOMPOSE set, it
also tries each refused one after `run_decompositions()`. `stock` does as `check` for stock ExecuTorch.
"""

from __future__ import annotations

import os
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SAMPLES = 3
MOST_ELEMENTS = 2000
# Their results are not a function of their arguments.
UNREPEATABLE = (
    *("empty", "rand", "dropout", "normal", "uniform", "bernoulli", "multinomial", "exponential"),
    *("cauchy", "geometric", "rrelu", "fractional", "lowrank", "resize"),
)


def write_operator(info: Any, dtype: Any, folder: Path) -> None:
    import torch
    from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

    def real(x: torch.Tensor) -> torch.Tensor:
        return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x

    class Samples(torch.nn.Module):
        def __init__(self, samples: list[Any]) -> None:
            super().__init__()
            self.leaves, self.tree = tree_flatten([(s.input, s.args, s.kwargs) for s in samples])

        def inputs(self) -> tuple[torch.Tensor, ...]:
            return tuple(real(x).contiguous().clone() for x in self.leaves if torch.is_tensor(x))

        def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
            given = iter(tensors)

            def take(leaf: torch.Tensor) -> torch.Tensor:
                return torch.view_as_complex(next(given)) if leaf.is_complex() else next(given)

            leaves = [take(leaf) if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
            samples = tree_unflatten(leaves, self.tree)
            results = [info.op(first, *args, **kwargs) for first, args, kwargs in samples]
            return [real(y) for y in tree_leaves(results)]

    torch.manual_seed(0)
    samples = list(info.sample_inputs("cpu", dtype))
    random.Random(0).shuffle(samples)
    small = [s for s in samples if all(x.numel() <= MOST_ELEMENTS for x in Samples([s]).inputs())]
    module = Samples(small[:SAMPLES])
    arrays = {f"call0.in{i}": x.numpy() for i, x in enumerate(module.inputs())}
    outputs = module(*module.inputs())
    arrays |= {f"call0.out{i}": y.detach().resolve_neg().numpy() for i, y in enumerate(outputs)}
    program = torch.export.export(module, module.inputs())
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(program, folder / "model.pt2")
    np.savez(folder / "calls.npz", **arrays)


def write(root: Path, dtype_name: str = "float32", *names: str) -> None:
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    dtype = getattr(torch, dtype_name)
    for info in op_db:
        is_wanted = info.name in names if names else not any(w in info.name for w in UNREPEATABLE)
        if is_wanted and dtype in info.supported_dtypes("cpu"):
            try:
                write_operator(info, dtype, root / f"{info.full_name}.{dtype_name}")
            except Exception as error:  # noqa: BLE001 (each fails in its own way)
                print(f"{info.full_name}: PyTorch cannot export it: {type(error).__name__}")


def judge(arenite: str, export: Path, flags: tuple[str, ...]) -> tuple[str, str]:
    command = [arenite, "run", str(export), "--calls", str(export.with_name("calls.npz"))]
    done = subprocess.run(
        [*command, "--rtol", "1e-3", *flags], capture_output=True, text=True, check=False
    )
    said = " ".join((done.stderr or done.stdout).split())
    return {0: "right", 1: "wrong"}.get(done.returncode, "refused"), said


def decomposed(export: Path) -> Path:
    import torch

    try:
        core = torch.export.load(export).run_decompositions()
        torch.export.save(core, export.with_name("core.pt2"))
    except Exception:  # noqa: BLE001 (then it stays as it is)
        return export
    return export.with_name("core.pt2")


def check(root: Path, arenite: str, *flags: str) -> None:
    counts: Counter[str] = Counter()
    for export in sorted(root.glob("*/model.pt2")):
        verdict, said = judge(arenite, export, flags)
        is_retried = verdict == "refused" and "DECOMPOSE" in os.environ
        if is_retried and judge(arenite, decomposed(export), flags)[0] == "right":
            verdict = "right once decomposed"
        counts[verdict] += 1
        if verdict != "right":
            print(f"{export.parent.name}: {verdict}: {said[:300]}", flush=True)
    print(dict(counts))


def stock(root: Path) -> None:
    import torch
    from casekit import lower_with_stock

    counts: Counter[str] = Counter()
    for export in sorted(root.glob("*/model.pt2")):
        try:
            program = torch.export.load(export)
        except RuntimeError:
            verdict = "PyTorch cannot load it"
        else:
            verdict = lower_with_stock(program, export.parent, 1e-3, 1e-4)["result"]
        counts[verdict] += 1
        print(f"{export.parent.name}: {verdict}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    commands: dict[str, Callable[..., None]] = {"write": write, "check": check, "stock": stock}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
