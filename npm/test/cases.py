"""Compiles some models, and writes cases.json with the host's answers to their calls.

Usage: cases.py ARENITE FOLDER
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

FIXTURES = Path(__file__).resolve().parents[2] / "tests/fixtures"
MODELS = [
    FIXTURES.parents[1] / "sample/digits.pt2",
    *(FIXTURES / f"exports/{name}/model.pt2" for name in ("decoder", "narrow_weights")),
    *(
        FIXTURES / f"tflite/{name}/model.tflite"
        for name in ("layers_int8", "layers_float32", "recurrent_int8", "signal")
    ),
]
TYPES = {"bool": "Uint8Array", "int64": "BigInt64Array"}


def tensors(arrays: Any, prefix: str) -> list[dict[str, Any]]:
    count = sum(key.startswith(prefix) for key in arrays)
    return [
        {
            "type": TYPES.get(array.dtype.name, f"{array.dtype.name.capitalize()}Array"),
            "shape": array.shape,
            "data": array.ravel().astype(float).tolist(),
        }
        for array in (arrays[f"{prefix}{nth}"] for nth in range(count))
    ]


def main(arenite: str, folder: Path) -> None:
    cases = {}
    for model in MODELS:
        program, calls = folder / f"{model.parent.name}.pte", model.with_name("calls.npz")
        commands: list[list[str | Path]] = [
            ["compile", model, "-o", program, "--target", "host"],
            ["run", program, "--calls", calls, "-o", folder / "host.npz"],
        ]
        for command in commands:
            subprocess.run([arenite, *command], check=True, capture_output=True)
        given, host = np.load(calls), np.load(folder / "host.npz")
        cases[program.name] = [
            {"inputs": tensors(given, f"call{i}.in"), "outputs": tensors(host, f"call{i}.out")}
            for i in range(sum(key.endswith(".out0") for key in host))
        ]
    (folder / "cases.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
