"""Times trained integer models against LiteRT with its XNNPACK delegate.

Usage: litert.py WORK_DIR [NAME...] [--threads N]

The models are in WORK_DIR/tflite/models, where micro.py downloads them with Micro's answers.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import peers
from ai_edge_litert.interpreter import Interpreter
from compare import Bench, command_line, header, in_turns, row, summarize

MODELS = ["keyword_spotting", "resnet8", "visual_wake_words", "mcunet_wake_words", "mobilenet_v2"]


def compare(bench: Bench, name: str) -> list[float]:
    case = bench.work / "tflite/models" / name
    program = bench.compile(case / "model.tflite")
    bench.arenite("run", program, "--calls", case / "calls.npz")
    inputs = peers.values(dict(np.load(case / "calls.npz")), 0, "in")

    def peer() -> float:
        interpreter = Interpreter(str(case / "model.tflite"), num_threads=bench.threads)
        interpreter.allocate_tensors()
        slots = [slot["index"] for slot in interpreter.get_input_details()]
        results = [slot["index"] for slot in interpreter.get_output_details()]

        def call() -> list[np.ndarray]:
            for slot, array in zip(slots, inputs, strict=True):
                interpreter.set_tensor(slot, array)
            interpreter.invoke()
            return [interpreter.get_tensor(slot) for slot in results]

        return peers.median_ms(call, bench.seconds)

    return in_turns([partial(bench.time, program, inputs), peer], bench.threads)


def main() -> None:
    bench, names = command_line(__doc__)
    header("Model", "arenite, ms", "LiteRT, ms", "Ratio")
    ratios = []
    for name in names or MODELS:
        ours, theirs = compare(bench, name)
        ratios.append(ours / theirs)
        row(name, f"{ours:.4g}", f"{theirs:.4g}", f"{ratios[-1]:.2f}")
    summarize(ratios)


if __name__ == "__main__":
    main()
