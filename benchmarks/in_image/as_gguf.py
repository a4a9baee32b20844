"""Writes a decoder's seeded weights for llama.cpp, into the job's cache folder."""

from pathlib import Path

import gguf
import numpy as np
from comparing import answer, read_job
from dlmarks_worker import seeded
from dlmarks_worker.adapter import compile_cache

job = read_job()
network = job["network"]
attentions = seeded.nodes_of(network, "rotary-attention")
first, hidden = attentions[0], seeded.nodes_of(network, "swiglu")[0]["units"]
writer = gguf.GGUFWriter(Path(compile_cache(), f"{job['precision']}.gguf"), "llama")
writer.add_context_length(8192)
writer.add_embedding_length(first["input"][1])
writer.add_block_count(len(attentions))
writer.add_feed_forward_length(hidden)
writer.add_head_count(first["heads"])
writer.add_head_count_kv(first["kv_heads"])
writer.add_layer_norm_rms_eps(1e-5)
writer.add_rope_freq_base(first["theta"])
writer.add_vocab_size(network["vocabulary"])
writer.add_tokenizer_model("none")

# Each of our weights, in order, is one or several of its tensors, with so many rows each.
keys = first["kv_heads"] * first["width"]
block = [
    {"attn_norm": None},
    {"attn_q": first["input"][1], "attn_k": keys, "attn_v": keys},
    {"attn_output": None},
    {"ffn_norm": None},
    {"ffn_gate": hidden, "ffn_up": hidden},
    {"ffn_down": None},
]
blocks = [
    {f"blk.{index}.{name}": rows for name, rows in parts.items()}
    for index in range(len(attentions))
    for parts in block
]
layout = [{"token_embd": None}, *blocks, {"output_norm": None}, {"output": None}]
# A tied network has no last matrix.
for parts, (_, weight) in zip(layout, seeded.named_weights(job["seed"], network), strict=False):
    pieces = np.split(weight, np.cumsum([*parts.values()][:-1], dtype=int))
    for name, part in zip(parts, pieces, strict=True):
        if job["precision"] == "bf16" and part.ndim == 2:
            kind = gguf.GGMLQuantizationType.BF16
            writer.add_tensor(f"{name}.weight", gguf.quants.quantize(part, kind), raw_dtype=kind)
        else:
            writer.add_tensor(f"{name}.weight", part)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
answer()
