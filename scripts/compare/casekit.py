"""Writes one case: a PyTorch module, its exports, and what eager PyTorch answers.

The folder gets model.pt2, core.pt2 (decomposed), stock.pte, calls.npz and case.json.
"""

from __future__ import annotations

import copy
import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from stock_run import judge
from torch.utils._pytree import tree_leaves

warnings.filterwarnings("ignore")
logging.disable(logging.WARNING)

Call = tuple[Any, ...]


def write_case(
    folder: Path,
    module: torch.nn.Module,
    calls: Sequence[Call],
    about: str,
    *,
    dynamic_shapes: Any = None,
    rtol: float = 1e-4,
    atol: float = 1e-5,
    core: bool = True,
    expect: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Record `calls`, made in order on one instance of `module`; the first is the export example."""
    folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(folder / "calls.npz", **record_calls(copy.deepcopy(module), calls))

    def export() -> torch.export.ExportedProgram:
        example = copy.deepcopy(calls[0])
        return torch.export.export(copy.deepcopy(module), example, dynamic_shapes=dynamic_shapes)

    save_export(export(), folder / "model.pt2")
    if core:
        save_export(export().run_decompositions(), folder / "core.pt2")
    facts = {"about": about, "calls": len(calls), "rtol": rtol, "atol": atol}
    if expect:
        facts["expect"] = expect
    with torch.no_grad():  # or ExecuTorch refuses to write state that depends on a parameter
        facts["stock"] = lower_with_stock(export(), folder, rtol, atol)
    (folder / "case.json").write_text(json.dumps(facts, indent=1) + "\n")
    return facts


def record_calls(module: torch.nn.Module, calls: Sequence[Call]) -> dict[str, np.ndarray]:
    arrays = {}
    with torch.no_grad():
        for i, call in enumerate(calls):
            for k, value in enumerate(tree_leaves(call)):
                arrays[f"call{i}.in{k}"] = _array(value)
            for k, value in enumerate(tree_leaves(module(*copy.deepcopy(call)))):
                arrays[f"call{i}.out{k}"] = _array(value)
    return arrays


def _array(value: Any) -> np.ndarray:
    return torch.as_tensor(value).detach().contiguous().numpy().copy()


def save_export(program: torch.export.ExportedProgram, path: Path) -> None:
    """Save without stack traces, which name the folders of the exporting machine."""
    for graph_module in program.graph_module.modules():
        if isinstance(graph_module, torch.fx.GraphModule):
            for node in graph_module.graph.nodes:
                node.meta.pop("stack_trace", None)
    torch.export.save(program, path)


def lower_with_stock(
    program: torch.export.ExportedProgram, folder: Path, rtol: float, atol: float
) -> dict[str, Any]:
    try:
        edge = to_edge(program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
        config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])])
        lowered = edge.to_executorch(config)
    except Exception as error:  # noqa: BLE001 (a model that stock cannot export is a result)
        return {"result": "cannot-export", "why": type(error).__name__}
    (folder / "stock.pte").write_bytes(lowered.buffer)
    plan = lowered.executorch_program.execution_plan[0]
    return {
        "result": judge(str(folder / "stock.pte"), str(folder / "calls.npz"), rtol, atol),
        "arena_bytes": sum(plan.non_const_buffer_sizes[1:]),
        "instructions": sum(len(chain.instructions) for chain in plan.chains),
        "operators": sorted(f"{op.name}.{op.overload}" for op in plan.operators),
    }
