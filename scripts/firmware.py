"""Runs each model on the emulated boards, and holds what it takes to its budget.

Usage: scripts/firmware.py [--write]

It needs the tools of cross-tools.sh. With --write, it renews firmware/budgets.json and the figures
in docs/firmware.md instead. CORPUS is the reference corpus's folder, if not ../shared/corpus.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIRMWARE = ROOT / "firmware"
BUDGETS = FIRMWARE / "budgets.json"
MANUAL = ROOT / "docs/firmware.md"
TARGET_DIR = Path(os.environ.get("CARGO_TARGET_DIR", FIRMWARE / "target")).resolve()
M4_BINARIES = TARGET_DIR / "thumbv7em-none-eabihf/release"

# Models with figures in the manual. Each is linked alone, so that its flash is its own.
TITLES = {
    "keyword_spotting": "Keyword spotting, int8",
    "resnet8": "ResNet-8, int8",
    "visual_wake_words": "Visual wake words, int8",
    "anomaly_detection": "Anomaly detection, int8",
    "okay_nabu": "Streaming wake word, int8",
    "ds_cnn_int8": "Keyword spotting from PyTorch, int8",
    "streaming_gru": "Streaming GRU, float",
    "cond_siblings_state": "Two conds and state, float",
    "digits": "The sample, float",
}
COLUMNS = {
    "program": "Program",
    "code": "Other flash",
    "arena": "Arena",
    "tables": "Tables",
    "stack": "Stack",
    "instructions": "Instructions, M4",
    "m55_instructions": "M55",
    "rv32_instructions": "RV32",
}
# What the manual promises. No budget is ever above these.
PROMISES = {
    "interpreter": {"code": 16 * 1024},
    "ds_cnn_int8": {"code": 40 * 1024, "tables": 2048, "stack": 2048},
}
# Another version of the compiler moves the figures a little.
SLACK = 1.05

Figures = dict[str, dict[str, int]]


def cargo(board: str, *arguments: str, models: str | None = None) -> str:
    """Runs Cargo in a board's folder, and gives what the firmware printed."""
    environment = {key: value for key, value in os.environ.items() if key != "MODELS"}
    environment["CARGO_TARGET_DIR"] = str(TARGET_DIR)
    if "CORPUS" in environment:
        environment["CORPUS"] = str(Path(environment["CORPUS"]).resolve())
    if models is not None:
        environment["MODELS"] = models
    command = ["cargo", *arguments, "--release", "--locked", "--quiet"]
    folder = FIRMWARE / board
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=1800,
        check=False,
    )
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}{board}: `{' '.join(command)}` failed")
    return done.stdout


def replay(board: str, *flags: str, models: str | None = None) -> Figures:
    """Replays the models on a board. It fails unless their outputs are the recorded ones."""
    figures = {}
    for line in cargo(board, "run", *flags, models=models).splitlines():
        if models is None:
            print(f"{board}: {line}", flush=True)
        name, _, rest = line.partition(": right in ")
        if rest:
            figures[name] = {key: int(n) for key, n in re.findall(r"[;,] (\w+) (\d+)", rest)}
    return figures


def binutil(tool: str, *arguments: str | Path) -> str:
    return subprocess.check_output([f"arm-none-eabi-{tool}", *arguments], text=True)


def flash(binary: Path) -> dict[str, int]:
    """The bytes of each section in flash. It fails if the binary has an allocator."""
    if found := re.findall(r"\S*(?:__rust_alloc|malloc)\S*", binutil("nm", binary)):
        sys.exit(f"{binary.name} links an allocator: {found}")
    pattern = r"^(\.vector_table|\.text|\.rodata|\.data) +(\d+)"
    sections = re.findall(pattern, binutil("size", "-A", binary), re.MULTILINE)
    return {name: int(size) for name, size in sections}


def measure() -> Figures:
    rv32, m55, present = replay("riscv32"), replay("cortex-m55"), replay("cortex-m4")
    cargo("cortex-m4", "build", "--bin", "interpreter")
    sections = flash(M4_BINARIES / "interpreter")
    figures = {"interpreter": {"code": sum(sections.values()) - sections[".vector_table"]}}
    for name in filter(present.__contains__, TITLES):
        row = replay("cortex-m4", "--no-default-features", models=name)[name]
        data = row["program"] + row["recordings"]
        row["code"] = sum(flash(M4_BINARIES / "cortex-m4").values()) - data
        row["rv32_instructions"] = rv32[name]["instructions"]
        row["m55_instructions"] = m55[name]["instructions"]
        figures[name] = {column: row[column] for column in COLUMNS}
        if name in PROMISES:
            replay("cortex-m4", models=name)
            with_messages = sum(flash(M4_BINARIES / "cortex-m4").values()) - data
            figures["messages"] = {"code": with_messages - row["code"]}
    return figures


def excesses(figures: Figures, budgets: Figures) -> list[str]:
    problems = []
    for name, row in figures.items():
        for column, figure in row.items():
            budget = budgets.get(name, {}).get(column, 0)
            budget = min(budget, PROMISES.get(name, {}).get(column, budget))
            if figure > budget:
                problems.append(f"{name}: {column} is {figure}, past its budget of {budget}")
    return problems


def table(figures: Figures) -> str:
    rows = [["Model", *COLUMNS.values()], ["---", *["--:"] * len(COLUMNS)]]
    for name, title in TITLES.items():
        if name in figures:
            rows.append([title, *(f"{figures[name][column]:,}" for column in COLUMNS)])
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    core, messages = (figures[part]["code"] for part in ("interpreter", "messages"))
    return (
        f"{lines}\nWith no kernel, the interpreter takes {core:,} bytes of flash. A firmware that "
        f"prints the runtime's\nerrors in words takes {messages:,} more.\n"
    )


def write(figures: Figures) -> None:
    if absent := [name for name in TITLES if name not in figures]:
        sys.exit(f"nothing is written, since the corpus lacks {', '.join(absent)}")
    budgets = {
        name: {
            column: min(math.ceil(figure * SLACK), PROMISES.get(name, {}).get(column, sys.maxsize))
            for column, figure in row.items()
        }
        for name, row in figures.items()
    }
    BUDGETS.write_text(json.dumps(budgets, indent=2) + "\n")
    between = r"(?s)(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)"
    MANUAL.write_text(re.sub(between, table(figures), MANUAL.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--write", action="store_true", help="renew the budgets and the manual")
    renew = parser.parse_args().write
    for target in ("thumbv7em-none-eabihf", "thumbv8m.main-none-eabihf"):
        print(cargo("kernels", "run", "--target", target), flush=True)
    figures = measure()
    print(table(figures))
    if renew:
        write(figures)
    if problems := excesses(figures, json.loads(BUDGETS.read_text())):
        sys.exit("\n".join([*problems, "If that is meant, run scripts/firmware.py --write."]))


if __name__ == "__main__":
    main()
