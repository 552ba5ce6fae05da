"""Times other runtimes on a model of make_models.py, and prints a line of JSON for each.

Usage: peers.py NAME CACHE_DIR [--threads N] [--seconds S] [--peers PEER...]

executorch   No delegate. The pip runtime links the "optimized" kernel library, which falls back
             to the portable kernels for what it lacks, convolution included.
xnnpack      ExecuTorch with the XNNPACK delegate.
onnxruntime  The CPU provider, all graph optimizations.

Each peer first replays the case's calls: "mismatch" is null if it answered as eager PyTorch did.
ONNX export freezes buffers, so ONNX Runtime does not on a model with state. Then the first call is
timed, through Python, which adds some microseconds. "busy_cores" is processor time over wall time.
CACHE_DIR/NAME keeps the lowered models; delete it when the model changes.
"""

from __future__ import annotations

import argparse
import copy
import json
import statistics
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import executorch.kernels.quantized  # noqa: F401  (registers the q/dq kernels)
import numpy as np
import torch
from calls import mismatch, values

# Given the inputs of a call, returns a function that makes the call and returns its outputs.
Runner = Callable[[list[np.ndarray]], Callable[[], Sequence[Any]]]

FILES = {"executorch": "default.pte", "xnnpack": "xnnpack.pte", "onnxruntime": "model.onnx"}


@cache
def case_of(name: str) -> Any:
    import make_models  # slow to import, and not needed once the cache is full

    return make_models.build(name)


def record(name: str, path: Path) -> None:
    """Save the calls of a case, eager PyTorch's answers, and the tolerance."""
    from make_models import replay

    case = case_of(name)
    arrays = {"tolerance": np.array([case.rtol, case.atol])}
    for i, (inputs, outputs) in enumerate(zip(case.calls, replay(case), strict=False)):
        for side, tensors in (("in", inputs), ("out", outputs)):
            arrays |= {f"call{i}.{side}{k}": tensor.numpy() for k, tensor in enumerate(tensors)}
    np.savez(path, **arrays)


@torch.no_grad()
def lower(name: str, peer: str) -> bytes:
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass

    case = case_of(name)
    module = copy.deepcopy(case.module)
    program = torch.export.export(module, case.calls[0], dynamic_shapes=case.dynamic_shapes)
    if peer == "onnxruntime":
        return torch.onnx.export(program, verbose=False).model_proto.SerializeToString()
    checks = exir.EdgeCompileConfig(_check_ir_validity=False)
    if peer == "xnnpack":
        edge = exir.to_edge_transform_and_lower(
            program, partitioner=[XnnpackPartitioner()], compile_config=checks
        )
    else:
        edge = exir.to_edge(program, compile_config=checks)
    config = exir.ExecutorchBackendConfig(passes=[InitializedMutableBufferPass([""])])
    return edge.to_executorch(config).buffer


def load_executorch(path: Path, threads: int) -> Runner:
    from executorch.extension.pybindings import portable_lib
    from executorch.runtime import Runtime

    # Before loading: XNNPACK keeps the pool that it finds then. OMP_NUM_THREADS has no effect.
    portable_lib._unsafe_reset_threadpool(threads)
    if (actual := portable_lib._threadpool_get_thread_count()) != threads:
        raise RuntimeError(f"the pool has {actual} threads, not {threads}")
    method = Runtime.get().load_program(path).load_method("forward")

    def bind(inputs: list[np.ndarray]) -> Callable[[], Sequence[Any]]:
        tensors = [torch.from_numpy(array) for array in inputs]
        return lambda: method.execute(tensors, clone_outputs=False)

    return bind


def load_onnxruntime(path: Path, threads: int) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def bind(inputs: list[np.ndarray]) -> Callable[[], Sequence[Any]]:
        feed = {slot.name: array for slot, array in zip(session.get_inputs(), inputs, strict=False)}
        return lambda: session.run(None, feed)

    return bind


def check(runner: Runner, calls: dict[str, np.ndarray]) -> str | None:
    got: dict[str, np.ndarray] = {}
    i = 0
    while inputs := values(calls, i, "in"):
        outputs = runner(inputs)()[-len(values(calls, i, "out")) :]
        got |= {f"call{i}.out{k}": np.asarray(output).copy() for k, output in enumerate(outputs)}
        i += 1
    return mismatch(calls, got, *calls["tolerance"])


def sample(call: Callable[[], object], seconds: float, at_least: int) -> list[float]:
    """The duration of each of as many calls as fit in `seconds`."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < at_least:
        call()
        times.append(time.perf_counter() - start)
    return times


def median_ms(call: Callable[[], object], seconds: float) -> float:
    sample(call, seconds / 5, at_least=1)  # warm-up
    return 1e3 * statistics.median(sample(call, seconds, at_least=5))


def measure(name: str, peer: str, folder: Path, threads: int, seconds: float) -> dict[str, Any]:
    model, calls_file = folder / FILES[peer], folder / "calls.npz"
    if not calls_file.exists():
        record(name, calls_file)
    if not model.exists():
        model.write_bytes(lower(name, peer))
    calls = dict(np.load(calls_file))
    runner = (load_onnxruntime if peer == "onnxruntime" else load_executorch)(model, threads)
    difference = check(runner, calls)
    call = runner(values(calls, 0, "in"))
    sample(call, seconds / 5, at_least=1)  # warm-up
    wall, processor = time.perf_counter(), time.process_time()
    times = sample(call, seconds, at_least=5)
    busy = (time.process_time() - processor) / (time.perf_counter() - wall)
    return {
        "median_ms": round(1e3 * statistics.median(times), 4),
        "min_ms": round(1e3 * min(times), 4),
        "runs": len(times),
        "busy_cores": round(busy, 2),
        "mismatch": difference,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Time other runtimes on a model.")
    parser.add_argument("name")
    parser.add_argument("cache_dir", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=2.0, help="timing for each peer")
    parser.add_argument("--peers", nargs="+", choices=list(FILES), default=list(FILES))
    arguments = parser.parse_args()
    name, threads, folder = arguments.name, arguments.threads, arguments.cache_dir / arguments.name
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)  # PyTorch only prepares; its idle workers must not spin
    for peer in arguments.peers:
        try:
            facts = measure(name, peer, folder, threads, arguments.seconds)
        except Exception as error:  # noqa: BLE001 (a peer that cannot take a model is a result)
            facts = {"error": f"{type(error).__name__}: {error}"[:300]}
        print(json.dumps({"model": name, "peer": peer, "threads": threads} | facts), flush=True)


if __name__ == "__main__":
    main()
