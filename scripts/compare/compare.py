"""Compares arenite with other runtimes, side by side, and prints Markdown tables.

    pip install -r scripts/compare/requirements.txt
    cargo build --release
    python scripts/compare/compare.py WORK_DIR [all|arenas|bounds|dispatch|models] [NAME...]

all        Each table below but bounds, and the large models on two threads as well.
arenas     The arena of each small model, against stock ExecuTorch's.
bounds     How many of 200 random programs get an arena equal to their lower bound.
dispatch   The time of stock's own programs that are nearly all dispatch, on both runtimes.
models     The time of each model, against XNNPACK and ONNX Runtime.

WORK_DIR keeps the models, which are made or downloaded on first use.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import make_models
import numpy as np
import peers
import torch

HERE = Path(__file__).resolve().parent
# The runtimes take turns, so that a busy moment costs each the same.
ROUNDS = 3
# PyTorch fails to export the random program of this seed.
UNEXPORTABLE = 1176


@dataclass
class Bench:
    binary: Path
    work: Path
    target: str
    threads: int
    seconds: float

    def arenite(self, *arguments: str | Path) -> str:
        command = [self.binary, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def case(self, group: str, name: str, script: str, *arguments: str | Path) -> Path:
        """The folder of a case, which `script` makes if it is missing."""
        folder = self.work / group / name
        if not (folder / "case.json").exists():
            subprocess.run(
                [sys.executable, HERE / script, *arguments], check=True, stdout=sys.stderr
            )
        return folder

    def model(self, name: str) -> Path:
        size = "small" if name in make_models.SMALL else "large"
        return self.case(size, name, "make_models.py", size, self.work / size, name)

    def compile(self, case: Path) -> Path:
        program = self.work / "program.pte"
        self.arenite("compile", case / "model.pt2", "-o", program, "--target", self.target)
        return program

    def arena(self, case: Path) -> Any:
        program = replace(self, target="portable").compile(case)
        summary = json.loads(self.arenite("inspect", program, "--json"))
        return summary["methods"][0]["arena_summaries"][0]

    def time(self, program: Path, case: Path) -> float:
        """Milliseconds for one call, once the program has given PyTorch's answers."""
        facts, calls = json.loads((case / "case.json").read_text()), ("--calls", case / "calls.npz")
        self.arenite(
            "run", program, *calls, "--rtol", str(facts["rtol"]), "--atol", str(facts["atol"])
        )
        options = ("--seconds", str(self.seconds), "--threads", str(self.threads), "--json")
        timing = self.arenite("bench", program, *calls, *options)
        return float(json.loads(timing)["median_ms"])


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row("---", *("---:" for _ in cells[1:]))


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Keeps this thread and its children on the same cores, which on a shared machine differ."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def in_turns(timers: Sequence[Callable[[], float]], cores: int) -> list[float]:
    """The best of each timer's medians."""
    with on_cores(cores):
        rounds = [[timer() for timer in timers] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def arenas(bench: Bench, names: Iterable[str]) -> None:
    header("Model", "arenite", "Lower bound", "Stock", "Ratio")
    ratios = []
    for name in names or make_models.SMALL:
        case = bench.model(name)
        ours, stock = (
            bench.arena(case),
            json.loads((case / "case.json").read_text())["stock"]["arena_bytes"],
        )
        ratios.append(ours["bytes"] / stock)
        row(
            name,
            f"{ours['bytes']:,}",
            f"{ours['lower_bound']:,}",
            f"{stock:,}",
            f"{ratios[-1]:.3f}",
        )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.3f}")


def bounds(bench: Bench, seeds: Iterable[str]) -> None:
    ratios = []
    for seed in seeds or (str(seed) for seed in range(1000, 1201) if seed != UNEXPORTABLE):
        arena = bench.arena(
            bench.case(
                "random", f"random_{seed}", "make_random.py", bench.work / "random", seed, "1"
            )
        )
        ratios.append(arena["bytes"] / arena["lower_bound"])
    print(
        f"{ratios.count(1)} of {len(ratios)} at their bound; the worst is {max(ratios):.3f} of it"
    )


def dispatch(bench: Bench, names: Iterable[str]) -> None:
    def compare(case: Path) -> list[float]:
        inputs = peers.values(dict(np.load(case / "calls.npz")), 0, "in")
        call = peers.load_executorch(case / "stock.pte", 1)(inputs)
        return in_turns(
            [
                lambda: bench.time(case / "stock.pte", case),
                lambda: 1e3 * statistics.median(peers.sample(call, bench.seconds, 5)),
            ],
            cores=1,
        )

    header("Program", "arenite, µs", "Stock, µs", "Ratio")
    for name in names or ("chain", "loop", "shuffle"):
        ours, stock = compare(
            bench.case("dispatch", name, "make_dispatch.py", bench.work / "dispatch")
        )
        row(name, f"{1e3 * ours:.1f}", f"{1e3 * stock:.1f}", f"{ours / stock:.3f}")


def models(bench: Bench, names: Iterable[str]) -> None:
    def peer(name: str, runtime: str) -> float:
        """Infinite for a runtime that cannot take the model, or answers wrongly."""
        (folder := bench.work / "peers" / name).mkdir(parents=True, exist_ok=True)
        try:
            facts = peers.measure(name, runtime, folder, bench.threads, bench.seconds)
        except Exception as error:  # noqa: BLE001 (each peer fails in its own way)
            print(f"{runtime} cannot run {name}: {type(error).__name__}", file=sys.stderr)
            return float("inf")
        return float("inf" if facts["mismatch"] else facts["median_ms"])

    def compare(name: str) -> list[float]:
        program = bench.compile(case := bench.model(name))
        ours = lambda: bench.time(program, case)
        timers = [ours, lambda: peer(name, "xnnpack"), lambda: peer(name, "onnxruntime")]
        return in_turns(timers, bench.threads)

    header(
        "Model" if bench.threads == 1 else f"Model, on {bench.threads} threads",
        f"arenite {bench.target}, ms",
        "XNNPACK, ms",
        "ONNX Runtime, ms",
        "Against the faster",
    )
    ratios = []
    for name in names or make_models.SMALL | make_models.LARGE:
        ours, *others = times = compare(name)
        ratio = ours / min(others)
        ratios += [ratio] if ratio else []
        row(
            name,
            *(f"{time:.4g}" if time < float("inf") else "fails" for time in times),
            f"{ratio:.2f}" if ratio else "",
        )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")


def everything(bench: Bench, names: Iterable[str]) -> None:
    models(bench, names or make_models.SMALL)
    for threads in (1, 2):
        models(replace(bench, threads=threads), make_models.LARGE)
    dispatch(bench, [])
    arenas(bench, [])


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next(
        (line.split(": ")[1] for line in lines if line.startswith("model name")),
        platform.processor(),
    )


def main() -> None:
    tables = {table.__name__: table for table in (arenas, bounds, dispatch, models)}
    tables["all"] = everything
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("table", choices=list(tables), nargs="?", default="all")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--target", default="host", help="for models")
    parser.add_argument("--threads", type=int, default=1, help="for models")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each of the three rounds")
    parser.add_argument("--arenite", type=Path, default=HERE.parents[1] / "target/release/arenite")
    arguments = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    print(processor())
    bench = Bench(
        arguments.arenite,
        arguments.work_dir,
        arguments.target,
        arguments.threads,
        arguments.seconds,
    )
    tables[arguments.table](bench, arguments.names)


if __name__ == "__main__":
    main()
