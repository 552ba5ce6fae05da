"""Compares arenite with TensorFlow Lite Micro on trained models: their outputs, and their RAM.

    pip install numpy tflite-micro
    cargo build --release
    python scripts/compare/micro.py WORK_DIR [FILE.tflite...]

With no files it downloads the models of docs/tflite.md. Each gets a folder with Micro's answers to
seeded noise, where firmware/replay finds it if CORPUS is WORK_DIR.
"""

from __future__ import annotations

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np
from tflite_micro import runtime

ARENITE = Path(__file__).resolve().parents[2] / "target/release/arenite"
CALLS = 8
TINY = "mlcommons/tiny/1afd2c9820f7/benchmark/training"
WAKE = "esphome/micro-wake-word-models/05b65922cc43/models"
MICRO = "tensorflow/tflite-micro/90b983c2b3f1"
EXAMPLES = f"{MICRO}/tensorflow/lite/micro/examples"
MODELS = {
    "anomaly_detection": f"{TINY}/anomaly_detection/trained_models/ad01_int8",
    "keyword_spotting": f"{TINY}/keyword_spotting/trained_models/kws_ref_model",
    "resnet8": f"{TINY}/image_classification/trained_models/pretrainedResnet_quant",
    "resnet8_float": f"{TINY}/image_classification/trained_models/pretrainedResnet",
    "visual_wake_words": f"{TINY}/visual_wake_words/trained_models/vww_96_int8",
    "window_wake_word": f"{TINY}/streaming_wakeword/trained_models/str_ww_ref_model",
    "hey_jarvis_v1": f"{WAKE}/hey_jarvis",
    "okay_nabu": f"{WAKE}/v2/okay_nabu",
    "voice_activity": f"{WAKE}/v2/vad",
    "audio_preprocessor": f"{EXAMPLES}/micro_speech/models/audio_preprocessor_int8",
    "digits_lstm": f"{EXAMPLES}/mnist_lstm/trained_lstm_int8",
    "digits_lstm_float": f"{EXAMPLES}/mnist_lstm/trained_lstm",
    "hello_world": f"{EXAMPLES}/hello_world/models/hello_world_int8",
    "micro_speech": f"{EXAMPLES}/micro_speech/models/micro_speech_quantized",
    "noise_suppression": f"{EXAMPLES}/dtln/dtln_noise_suppression",
    "person_detect": f"{MICRO}/tensorflow/lite/micro/models/person_detect",
    "mobilenet_v2": f"{MICRO}/third_party/xtensa/examples/pytorch_to_tflite/"
    "mobilenet_v2_quantized_1x3x224x224",
    "mcunet_wake_words": "mit-han-lab/tinyengine/47bb283ce9d7/assets/vww",
}


def allocations(interpreter: Any) -> dict[str, int]:
    """Micro prints them from C++, so they are caught at the descriptor."""
    with tempfile.TemporaryFile() as log:
        before = os.dup(2)
        os.dup2(log.fileno(), 2)
        interpreter.print_allocations()
        os.dup2(before, 2)
        os.close(before)
        log.seek(0)
        found = re.findall(r"Arena allocation (\w+) (\d+) bytes", log.read().decode())
    return {part: int(size) for part, size in found}


def noise(rng: np.random.Generator, shape: Any, dtype: Any) -> np.ndarray:
    if np.issubdtype(dtype, np.floating):
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def record(model: Path) -> dict[str, int]:
    """Writes Micro's calls beside the model, and gives its allocations."""
    graph = runtime.convert_bytearray_to_object(model.read_bytes()).subgraphs[0]
    interpreter = runtime.Interpreter.from_bytes(model.read_bytes(), arena_size=1 << 26)
    rng, arrays = np.random.default_rng(0), {}
    for call in range(CALLS):
        for k in range(len(graph.inputs)):
            details = interpreter.get_input_details(k)
            arrays[f"call{call}.in{k}"] = value = noise(rng, details["shape"], details["dtype"])
            interpreter.set_input(value, k)
        interpreter.invoke()
        for k in range(len(graph.outputs)):
            arrays[f"call{call}.out{k}"] = interpreter.get_output(k).copy()
    np.savez_compressed(model.with_name("calls.npz"), **arrays)
    return allocations(interpreter)


def compare(model: Path) -> float:
    """Prints a row, once every target has given Micro's answers. Gives the ratio of the arenas."""
    micro, calls = record(model), model.with_name("calls.npz")
    for target in ("portable", "host", "mcu"):
        command: list[str | Path] = [ARENITE, "run", model, "--target", target, "--calls", calls]
        if (done := subprocess.run(command, capture_output=True, check=False)).returncode != 0:
            sys.exit(f"{model}, for {target}: {done.stderr.decode()}")
    summary = subprocess.check_output([ARENITE, "inspect", model, "--target", "mcu", "--json"])
    ours = json.loads(summary)["methods"][0]
    arena: int = ours["arena_bytes"] - ours["state_bytes"]
    cells = (arena, micro["head"], ours["total_ram_bytes"], micro["total"])
    print(f"| {model.parent.name} | {' | '.join(f'{cell:,}' for cell in cells)} |", flush=True)
    return arena / micro["head"]


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    given = {Path(file).stem: Path(file).resolve().as_uri() for file in sys.argv[2:]}
    public = {name: f"https://raw.githubusercontent.com/{it}.tflite" for name, it in MODELS.items()}
    print("| Model | Arena | Micro's | All RAM | Micro's |\n|---|--:|--:|--:|--:|")
    ratios = []
    for name, address in (given or public).items():
        model = Path(sys.argv[1], "tflite/models", name, "model.tflite")
        if given or not model.exists():
            model.parent.mkdir(parents=True, exist_ok=True)
            model.write_bytes(urlopen(address).read())
        ratios.append(compare(model))
    mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
    print(f"\nGeometric mean: {mean:.2f}. Median: {median:.2f}.")


if __name__ == "__main__":
    main()
