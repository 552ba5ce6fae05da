"""SmolLM2-135M, exported as Hugging Face's users export it, in each weight format.

Usage: make_language.py OUT [FORMAT...]     The formats are those of FORMATS, and `gguf`.
It downloads the model. Call 0 is one token, and the second a prompt. `gguf` writes the same weights
for llama.cpp, with no vocabulary.
"""

from __future__ import annotations

import json
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from casekit import record_calls, save_export
from torchao import quantization as ao
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

NAME, CONTEXT = "HuggingFaceTB/SmolLM2-135M-Instruct", 256
TEXT = (
    "The sky is blue because air scatters short waves of light more than long ones, and so at noon"
)
# Each one's tolerance on logits. Rounding activations amplifies a difference in the last bit.
FORMATS = {"float32": 0.01, "bfloat16": 2.5, "int8": 1.0, "int4": 2.5}


def export(folder: Path) -> None:
    dtype = torch.bfloat16 if folder.name == "bfloat16" else torch.float32
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=dtype).eval().requires_grad_(False)
    if folder.name == "int8":
        ao.quantize_(model, ao.Int8WeightOnlyConfig())
    if folder.name == "int4":
        ao.quantize_(model, ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32)))
        by_row = ao.IntxWeightOnlyConfig(torch.int8, ao.PerAxis(0))
        ao.quantize_(model, by_row, lambda layer, _: isinstance(layer, torch.nn.Embedding))
    cache = {"batch_size": 1, "max_cache_len": CONTEXT}
    model.generation_config = GenerationConfig(
        use_cache=True, cache_implementation="static", cache_config=cache
    )
    wrapped = TorchExportableModuleWithStaticCache(model, **cache)

    class Last(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.wrapped = wrapped

        def forward(self, ids: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
            return self.wrapped(input_ids=ids, cache_position=positions)[:, -1].float()

    ids = AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt").input_ids
    cuts = [0, 1, ids.shape[1] - 2, ids.shape[1] - 1, ids.shape[1]]
    calls = [(ids[:, a:b].clone(), torch.arange(a, b)) for a, b in pairwise(cuts)]
    count = torch.export.Dim("count", max=64)
    folder.mkdir(parents=True, exist_ok=True)
    save_export(
        torch.export.export(Last(), calls[1], dynamic_shapes=({1: count}, {0: count})),
        folder / "model.pt2",
    )
    np.savez(folder / "calls.npz", **record_calls(Last(), calls))
    facts = {
        "about": f"{NAME} in {folder.name}",
        "calls": len(calls),
        "rtol": 0,
        "atol": FORMATS[folder.name],
    }
    (folder / "case.json").write_text(json.dumps(facts, indent=1) + "\n")


def write_gguf(path: Path) -> None:
    """For timing only: the rows of the rotary projections are not reordered."""
    import gguf

    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    (out := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    torch.set_grad_enabled(False)
    for name in sys.argv[2:] or FORMATS:
        write_gguf(out / "float32.gguf") if name == "gguf" else export(out / name)
