"""Compares arenite with other runtimes, side by side, and prints Markdown tables.

    pip install . -r scripts/compare/requirements.txt
    python scripts/compare/compare.py WORK_DIR [all|answers|arenas|bounds|dispatch|models] [NAME...]

all        The arenas, dispatch and the models, with the large ones on two threads as well.
answers    Fails unless each small model and 40 random programs are right and proved on each target.
arenas     The arena of each small model, against stock ExecuTorch's.
bounds     How many of 200 random programs get an arena equal to their lower bound.
dispatch   The time of stock's own programs that are nearly all dispatch, on both runtimes.
models     The time of each model, against XNNPACK and ONNX Runtime.

WORK_DIR keeps the models, which are made or downloaded on first use. Every runtime is timed
through its Python package.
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
from functools import partial
from pathlib import Path
from typing import Any

import arenite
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
    work: Path
    target: str
    threads: int
    seconds: float

    def arenite(self, *arguments: str | Path) -> str:
        command: list[str | Path] = [sys.executable, "-m", "arenite", *arguments]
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

    def random(self, seed: int | str) -> Path:
        folder = self.work / "random"
        return self.case("random", f"random_{seed}", "make_random.py", folder, str(seed), "1")

    def compile(self, model: Path) -> Path:
        program = self.work / "program.pte"
        self.arenite("compile", model, "-o", program, "--target", self.target)
        return program

    def arena(self, case: Path) -> Any:
        program = replace(self, target="portable").compile(case / "model.pt2")
        summary = json.loads(self.arenite("inspect", program, "--json"))
        return summary["methods"][0]["arena_summaries"][0]

    def check(self, program: Path, case: Path) -> list[np.ndarray]:
        """Fails unless the program gives PyTorch's answers. Gives the inputs of the first call."""
        facts, calls = json.loads((case / "case.json").read_text()), case / "calls.npz"
        tolerance = ("--rtol", str(facts["rtol"]), "--atol", str(facts["atol"]))
        self.arenite("run", program, "--calls", calls, *tolerance)
        return peers.values(dict(np.load(calls)), 0, "in")

    def time(self, program: Path, inputs: list[np.ndarray]) -> float:
        """Milliseconds for one call."""
        loaded = arenite.load(program, threads=self.threads)
        return peers.median_ms(lambda: loaded(*inputs), self.seconds)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row("---", *("---:" for _ in cells[1:]))


def summarize(ratios: Sequence[float]) -> None:
    mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
    print(f"\nGeometric mean: {mean:.2f}. Median: {median:.2f}.")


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


def answers(bench: Bench, names: Iterable[str]) -> None:
    cases = [bench.model(name) for name in names or make_models.SMALL]
    cases += [] if names else [bench.random(seed) for seed in range(1000, 1040)]
    for case in cases:
        for target in ("portable", "host", "mcu"):
            program = replace(bench, target=target).compile(case / "model.pt2")
            bench.check(program, case)
            bench.arenite("verify", program, "--strict")
    print(f"{len(cases)} cases are right and proved on each target")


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
    summarize(ratios)


def bounds(bench: Bench, seeds: Iterable[str]) -> None:
    ratios = []
    for seed in seeds or (str(seed) for seed in range(1000, 1201) if seed != UNEXPORTABLE):
        arena = bench.arena(bench.random(seed))
        ratios.append(arena["bytes"] / arena["lower_bound"])
    print(
        f"{ratios.count(1)} of {len(ratios)} at their bound; the worst is {max(ratios):.3f} of it"
    )


def dispatch(bench: Bench, names: Iterable[str]) -> None:
    def compare(case: Path) -> list[float]:
        inputs = bench.check(case / "stock.pte", case)
        call = peers.load_executorch(case / "stock.pte", 1)(inputs)
        return in_turns(
            [
                lambda: bench.time(case / "stock.pte", inputs),
                lambda: peers.median_ms(call, bench.seconds),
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
        program = bench.compile((case := bench.model(name)) / "model.pt2")
        ours = partial(bench.time, program, bench.check(program, case))
        others = [partial(peer, name, runtime) for runtime in ("xnnpack", "onnxruntime")]
        return in_turns([ours, *others], bench.threads)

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
    summarize(ratios)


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


def command_line(about: str | None) -> tuple[Bench, list[str]]:
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--target", default="host")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each of the three rounds")
    given = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    print(processor())
    return Bench(given.work_dir, given.target, given.threads, given.seconds), given.names


def main() -> None:
    tables = {table.__name__: table for table in (answers, arenas, bounds, dispatch, models)}
    tables["all"] = everything
    bench, words = command_line(__doc__)
    table, *names = words or ["all"]
    if table not in tables:
        sys.exit(f"there is no table {table!r}; choose one of {', '.join(tables)}")
    tables[table](bench, names)


if __name__ == "__main__":
    main()
