"""Stands in for the worker: gives a reference's numbers from Hugging Face's LlamaForCausalLM."""

import json
import sys
from pathlib import Path

import torch
from dlmarks_worker import seeded
from dlmarks_worker.observation import logits_digest
from dlmarks_worker.serving.digests import cache_digests
from dlmarks_worker.serving.server import window_of
from dlmarks_worker.sketch import sketch
from transformers import AutoModelForCausalLM, LlamaConfig


def parts_by_name(model, network):
    """Each of our weights is one of theirs, or several stacked."""
    parts = [[model.model.embed_tokens]]
    for block in model.model.layers:
        attention, mlp = block.self_attn, block.mlp
        parts += [[block.input_layernorm], [attention.q_proj, attention.k_proj, attention.v_proj]]
        parts += [[attention.o_proj], [block.post_attention_layernorm]]
        parts += [[mlp.gate_proj, mlp.up_proj], [mlp.down_proj]]
    parts += [[model.model.norm]] + [[model.lm_head]] * (not model.config.tie_word_embeddings)
    names = [w["name"] for node in seeded.walk(network["layers"]) for w in node.get("weights", ())]
    return {name: [m.weight for m in own] for name, own in zip(names, parts, strict=True)}


def numbers_of(job):
    network = job["network"]
    model = AutoModelForCausalLM.from_config(LlamaConfig(**job["config"]), dtype=torch.float64)
    parts = parts_by_name(model, network)
    for name, value in seeded.named_weights(job["seed"], network):
        pieces = torch.from_numpy(value).split([len(part) for part in parts[name]])
        for part, piece in zip(parts[name], pieces):
            part.detach().copy_(piece)
    batch = seeded.known_batch(job["seed"], network, (1, 0))
    tokens, labels = (torch.from_numpy(part).long() for part in batch)
    found = {"parameters": model.num_parameters()}
    if network["serves"]:
        with torch.no_grad():
            outputs = model(tokens, use_cache=True)
        layers = outputs.past_key_values.layers
        pairs = [(layer.keys[0].numpy(), layer.values[0].numpy()) for layer in layers]
        cache = cache_digests(pairs, window_of(network))
        logits = {at: logits_digest(outputs.logits[0, int(at)].numpy()) for at in job["positions"]}
        return found | {"logits": logits, "cache": cache}
    logits = model(tokens).logits[0]
    loss = torch.nn.functional.cross_entropy(logits, labels[0])
    loss.backward()
    gradients = {n: sketch(torch.cat([p.grad for p in own]).numpy()) for n, own in parts.items()}
    digest = logits_digest(logits.detach().numpy())
    return found | {"loss": loss.item(), "logits": digest, "gradients": gradients}


jobs = json.loads(Path(sys.argv[1], "job.json").read_text())
answer = {"status": "verified", "answers": {name: numbers_of(job) for name, job in jobs.items()}}
Path(sys.argv[2], "answer.json").write_text(json.dumps(answer, default=lambda a: a.tolist()))
