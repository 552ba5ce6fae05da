"""Measures how the time and the memory of `arenite compile` grow with the graph.

Usage: compile_scaling.py ARENITE [--blocks N] [--targets T,...] [SHAPE...]

Each shape is written as a .pt2 of N blocks and of ten times as many, with no help from PyTorch,
whose exporter would take far longer than the compiler. Exits with 1 if any figure grows more than
15 times.
"""

import argparse
import json
import math
import os
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

Json = dict[str, Any]
FLOAT, BOOL = 7, 12
WIDTH = 16
LIMIT = 15


def tensor(name: str) -> Json:
    return {"as_tensor": {"name": name}}


def tensors(names: list[str]) -> Json:
    return {"as_tensors": [{"name": name} for name in names]}


def meta(shape: list[int], dtype: int = FLOAT) -> Json:
    return {
        "dtype": dtype,
        "sizes": [{"as_int": size} for size in shape],
        "strides": [{"as_int": math.prod(shape[axis + 1 :])} for axis in range(len(shape))],
        "storage_offset": {"as_int": 0},
        "device": {"type": "cpu"},
    }


def argument(given: object) -> Json:
    match given:
        case str():
            return tensor(given)
        case int():
            return {"as_int": given}
        case float():
            return {"as_float": given}
        case list():
            return {"as_ints": given}
    assert isinstance(given, dict)
    return given


class Graph:
    """The part of an export that arenite reads."""

    def __init__(self, shape: list[int]) -> None:
        self.shape = shape
        self.inputs = ["x"]
        self.types = {"x": meta(shape)}
        self.nodes: list[Json] = []
        self.weights: dict[str, list[int]] = {}

    def weight(self, shape: list[int]) -> str:
        name = f"w{len(self.weights)}"
        self.inputs.append(name)
        self.weights[name], self.types[name] = shape, meta(shape)
        return name

    def node(self, target: str, inputs: dict[str, object], result: Json) -> str:
        name = f"n{len(self.nodes)}"
        self.types[name] = result
        self.nodes.append(
            {
                "target": f"torch.ops.{target}",
                "inputs": [{"name": key, "arg": argument(it)} for key, it in inputs.items()],
                "outputs": [tensor(name)],
                "metadata": {},
            }
        )
        return name

    def call(self, operator: str, x: object, to: list[int] | None = None, **rest: object) -> str:
        first = "tensors" if operator == "cat" else "self"
        result = meta(self.shape if to is None else to, BOOL if operator == "gt" else FLOAT)
        return self.node(f"aten.{operator}.default", {first: x, **rest}, result)

    def giving(self, outputs: list[str]) -> Json:
        return {
            "inputs": [tensor(name) for name in self.inputs],
            "outputs": [tensor(name) for name in outputs],
            "nodes": self.nodes,
            "tensor_values": self.types,
            "sym_int_values": {},
        }

    def inner(self, build: Callable[["Graph"], str]) -> Json:
        graph = Graph(self.shape)
        return {"as_graph": {"graph": graph.giving([build(graph)])}}

    def is_positive(self, x: str) -> str:
        return self.call("gt", self.call("sum", x, [], dim=[]), [], other=0.0)

    def save(self, outputs: list[str], path: Path) -> None:
        specs = [{"buffer": {"buffer_name": name}} for name in self.weights]
        module = {
            "graph": self.giving(outputs),
            "signature": {
                "input_specs": [{"user_input": {}}, *specs],
                "output_specs": [{"user_output": {}} for _ in outputs],
            },
            "module_call_graph": [],
        }
        version = {"major": 8, "minor": 0}
        export = {"graph_module": module, "range_constraints": {}, "schema_version": version}
        config = {
            name: {"path_name": name, "use_pickle": False, "tensor_meta": self.types[name]}
            for name in self.weights
        }
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("m/archive_format", "pt2")
            archive.writestr("m/models/model.json", json.dumps(export))
            for kind, listed in [("weights", config), ("constants", {})]:
                listing = json.dumps({"config": listed})
                archive.writestr(f"m/data/{kind}/model_{kind}_config.json", listing)
            for nth, (name, shape) in enumerate(self.weights.items()):
                archive.writestr(
                    f"m/data/weights/{name}", struct.pack("<f", nth) * math.prod(shape)
                )


def chain(g: Graph, blocks: int) -> list[str]:
    x = "x"
    for _ in range(blocks):
        x = g.call("sin", g.call("mul", g.call("tanh", g.call("add", x, other=1.0)), other=x))
    return [x]


def convolutions(g: Graph, blocks: int) -> list[str]:
    x = "x"
    for _ in range(blocks):
        y = g.call("conv2d", x, weight=g.weight([4, 4, 3, 3]), bias=g.weight([4]), padding=[1, 1])
        x = g.call("relu", g.call("add", y, other=x))
    return [x]


def transformer(g: Graph, blocks: int) -> list[str]:
    x = "x"
    for _ in range(blocks):
        normed = g.call("layer_norm", x, normalized_shape=[WIDTH])
        q, k, v = (g.call("linear", normed, weight=g.weight([WIDTH, WIDTH])) for _ in range(3))
        x = g.call("add", x, other=g.call("scaled_dot_product_attention", q, key=k, value=v))
    return [x]


def skips(g: Graph, blocks: int) -> list[str]:
    """A U-Net: what goes down stays live until the way up."""
    down = ["x"]
    for _ in range(blocks):
        down.append(g.call("sin", down[-1]))
    x = down.pop()
    while down:
        x = g.call("add", g.call("tanh", x), other=down.pop())
    return [x]


def wide_cat(g: Graph, blocks: int) -> list[str]:
    parts = [g.call("sin", g.call("add", "x", other=float(nth))) for nth in range(blocks)]
    return [g.call("cat", tensors(parts), [blocks, *g.shape[1:]], dim=0)]


def growing_cat(g: Graph, blocks: int) -> list[str]:
    """An unrolled decoder, each of whose steps adds a row to its cache and reads all of that."""
    cache = x = g.call("sin", "x")
    for rows in range(2, blocks + 2):
        cache = g.call("cat", tensors([cache, g.call("tanh", x)]), [rows, *g.shape[1:]], dim=0)
        x = g.call("amax", g.call("mul", cache, [rows, *g.shape[1:]], other=x), dim=[0], keepdim=1)
    return [x]


def many_outputs(g: Graph, blocks: int) -> list[str]:
    return [g.call("sin", g.call("add", "x", other=float(nth))) for nth in range(blocks)]


def states(g: Graph, blocks: int) -> list[str]:
    x = "x"
    for _ in range(blocks):
        state = g.weight(g.shape)
        x, earlier = g.call("tanh", g.call("add", x, other=state)), x
        g.call("copy_", state, src=earlier)
    return [x]


def delay_line(g: Graph, blocks: int) -> list[str]:
    """Each state takes the old value of the one before it."""
    line = [g.weight(g.shape) for _ in range(blocks)]
    last = g.call("sin", line[-1])
    for state, earlier in reversed(list(zip(line, ["x", *line[:-1]], strict=True))):
        g.call("copy_", state, src=earlier)
    return [last]


def writes(g: Graph, blocks: int) -> list[str]:
    """In-place writes through views of one tensor."""
    x = g.call("sin", "x")
    for nth in range(blocks):
        row = g.call("select", x, [1, *g.shape[2:]], dim=1, index=nth % 4)
        g.call("add_", row, [1, *g.shape[2:]], other=1.0)
    return [x]


def conds(g: Graph, blocks: int, otherwise: str = "cos") -> list[str]:
    x = "x"
    for _ in range(blocks):
        first = g.inner(lambda g: g.call("sin", "x"))
        second = g.inner(lambda g: g.call(otherwise, "x"))
        inputs: dict[str, object] = {"p": g.is_positive(x), "t": first, "f": second}
        x = g.node("higher_order.cond", {**inputs, "x": tensors([x])}, meta(g.shape))
    return [x]


def skipped_layers(g: Graph, blocks: int) -> list[str]:
    """Conds of which one arm hands its operand on."""
    return conds(g, blocks, otherwise="clone")


def loops(g: Graph, blocks: int) -> list[str]:
    x = "x"
    for _ in range(blocks):
        test = g.inner(lambda g: g.is_positive("x"))
        body = g.inner(lambda g: g.call("add", "x", other=-1.0))
        inputs: dict[str, object] = {"t": test, "b": body, "c": tensors([x]), "o": tensors([])}
        x = g.node("higher_order.while_loop", inputs, meta(g.shape))
    return [x]


SHAPES: dict[str, Callable[[Graph, int], list[str]]] = {
    shape.__name__: shape
    for shape in [
        chain,
        convolutions,
        transformer,
        skips,
        wide_cat,
        growing_cat,
        many_outputs,
        states,
        delay_line,
        writes,
        conds,
        skipped_layers,
        loops,
    ]
}


class Cost(NamedTuple):
    """The CPU time and the peak memory of a command."""

    seconds: float
    megabytes: float


def measure(command: list[str]) -> Cost:
    # The peak of a process that Python forks would count Python's own memory.
    timed = ["/usr/bin/time", "-f", "%M", *command]
    with subprocess.Popen(timed, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(said)
    return Cost(usage.ru_utime + usage.ru_stime, int(said.split()[-1]) / 1024)


def measure_in_turns(commands: list[list[str]], repeats: int) -> list[Cost]:
    """Each command's mean cost.

    A shared machine changes speed from second to second. Taking turns exposes the commands to the
    same changes, and the least time would favour a short one, which can fit into a fast spell.
    """
    rounds = [[measure(command) for command in commands] for _ in range(repeats)]
    return [
        Cost(fmean(cost.seconds for cost in costs), fmean(cost.megabytes for cost in costs))
        for costs in zip(*rounds, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arenite")
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", default=list(SHAPES))
    parser.add_argument("--blocks", type=int, default=200)
    parser.add_argument("--targets", default="portable,host")
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_intermixed_args()

    print("| Shape | Target | Seconds | Growth | Megabytes | Growth |\n|---|---|---|---:|---|---:|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for shape in args.shapes:
            paths = [Path(folder, f"{times}.pt2") for times in (1, 10)]
            for path in paths:
                graph = Graph([1, 4, 8, WIDTH])
                graph.save(SHAPES[shape](graph, args.blocks * int(path.stem)), path)
            for target in args.targets.split(","):
                command = [args.arenite, "compile", "--target", target, "-o", os.devnull]
                small, large = measure_in_turns([[*command, str(p)] for p in paths], args.repeats)
                time, memory = (b / a for a, b in zip(small, large, strict=True))
                worst = max(worst, time, memory)
                print(
                    f"| {shape} | {target} | {small.seconds:.3f} to {large.seconds:.3f} "
                    f"| {time:.1f} | {small.megabytes:.0f} to {large.megabytes:.0f} | {memory:.1f} |",
                    flush=True,
                )
    sys.exit(worst > LIMIT)


if __name__ == "__main__":
    main()
