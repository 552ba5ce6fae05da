"""Times a small language model in each format of weights, against llama.cpp at the same bits.

Usage: language.py WORK_DIR [FORMAT...] [--threads N]

The model is SmolLM2-135M, exported with Hugging Face's own static cache. Both sides start from an
empty cache, and give the logits of the last token alone. WORK_DIR keeps the models.
"""

from __future__ import annotations

import ctypes
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import llama_cpp
import numpy as np
import peers
import torch
from compare import HERE, Bench, command_line, header, in_turns, row

# llama.cpp's formats of as many bits.
PEERS = {"bfloat16": "F16", "int8": "Q8_0", "int4": "Q4_0"}
PROMPT = 32
# A token reads each weight once, with a float scale for every 32 of those in four bits.
WEIGHTS = 134.5e6
BYTES_EACH = {"bfloat16": 2, "int8": 1, "int4": 1 / 2 + 4 / 32}


def gguf(bench: Bench, kind: str) -> Path:
    source, path = bench.work / "float32.gguf", bench.work / f"{kind}.gguf"
    if not source.exists():
        subprocess.run([sys.executable, HERE / "make_language.py", bench.work, "gguf"], check=True)
    if not path.exists():
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(options)):
            sys.exit(f"llama.cpp cannot quantize to {kind}")
    return path


def llama(path: Path, threads: int) -> Callable[[int], None]:
    """Gives a function that runs so many tokens."""
    model = llama_cpp.llama_model_load_from_file(
        bytes(path), llama_cpp.llama_model_default_params()
    )
    options = llama_cpp.llama_context_default_params()
    options.n_ctx, options.n_threads, options.n_threads_batch = 256, threads, threads
    context = llama_cpp.llama_init_from_model(model, options)
    tokens = (llama_cpp.llama_token * PROMPT)(*range(PROMPT))

    def run(count: int) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
        if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(tokens, count)):
            sys.exit("llama.cpp failed")

    return run


def bandwidth(bench: Bench) -> float:
    """Bytes a millisecond, in the faster of two ways to read a matrix that no cache holds."""
    matrix, vector = torch.ones(32768, 4096), torch.ones(4096)
    torch.set_num_threads(bench.threads)
    ways = (matrix.sum, partial(torch.mv, matrix, vector))
    times = in_turns([partial(peers.median_ms, way, 0) for way in ways], bench.threads)
    torch.set_num_threads(1)
    return float(matrix.nbytes / min(times))


def compare(bench: Bench, name: str, most: float) -> None:
    case = bench.case(".", name, "make_language.py", bench.work, name)
    program = bench.compile(case / "model.pt2")
    theirs = llama(gguf(bench, PEERS[name]), bench.threads)
    bench.check(program, case)
    cells = [name, PEERS[name], f"{program.stat().st_size / 1e6:.0f}"]

    for count in (1, PROMPT):
        ours = partial(bench.time, program, [np.arange(count)[None], np.arange(count)])
        peer = partial(peers.median_ms, partial(theirs, count), bench.seconds)
        times = in_turns([ours, peer], bench.threads)
        cells += [f"{times[0]:.1f}", f"{times[1]:.1f}", f"{times[0] / times[1]:.2f}"]
        if count == 1:
            cells += [f"{WEIGHTS * BYTES_EACH[name] / times[0] / most:.0%}"]
    row(*cells)


def main() -> None:
    bench, names = command_line(__doc__)
    silent = llama_cpp.llama_log_callback(lambda *_: None)
    llama_cpp.llama_log_set(silent, None)
    most = bandwidth(bench)
    print(f"Memory gives {most / 1e6:.1f} GB/s.")
    each = ("llama.cpp, ms", "Ratio")
    token = ("A token, ms", *each, "Of the bandwidth")
    header("Weights", "Theirs", "Program, MB", *token, f"{PROMPT} tokens, ms", *each)
    for name in names or PEERS:
        compare(bench, name, most)


if __name__ == "__main__":
    main()
