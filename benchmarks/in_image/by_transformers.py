"""A decoder's prefill or decoding step in Hugging Face's LlamaForCausalLM, as its docs use it."""

from typing import Any

from comparing import answer, read_job
from dlmarks_worker import seeded
from dlmarks_worker.host import prepare_process
from dlmarks_worker.timing import Timer

job = read_job()
prepare_process(job)

import torch  # noqa: E402
from transformers import AutoModelForCausalLM, LlamaConfig  # noqa: E402

network = job["network"]
attentions = seeded.nodes_of(network, "rotary-attention")
length, width = attentions[0]["input"]
config = LlamaConfig(
    vocab_size=network["vocabulary"],
    hidden_size=width,
    intermediate_size=seeded.nodes_of(network, "swiglu")[0]["units"],
    num_hidden_layers=len(attentions),
    num_attention_heads=attentions[0]["heads"],
    num_key_value_heads=attentions[0]["kv_heads"],
    tie_word_embeddings="tied" in network["layers"][-1],
)
device = "cuda" if job["device"] == "gpu" else "cpu"
dtype = torch.bfloat16 if job["precision"] == "bf16" else torch.float32
torch.set_num_threads(job["threads"])
torch.set_grad_enabled(False)
model = AutoModelForCausalLM.from_config(config, dtype=dtype).to(device).eval()
assert model.num_parameters() == job["parameters"]
prompts = torch.randint(config.vocab_size, (job["batch"], length), device=device)


def prefill() -> Any:
    return model(prompts, use_cache=True, logits_to_keep=1).logits.argmax(-1)


def decode() -> Any:
    """With no `generate` around it, which would only add to its time."""
    tokens = model(prompts[:, -1:], past_key_values=cache, use_cache=True).logits.argmax(-1)
    cache.crop(-1)
    return tokens


step = decode if job["step"] == "decode" else prefill
cache = model(prompts[:, :-1], use_cache=True, logits_to_keep=1).past_key_values
timer = Timer(step, lambda tokens: tokens.cpu())
answer(step=timer.measure(job["timing"]["warmup_s"], job["timing"]["step_s"]))
