"""Verifies models drawn at random from the zoos, and prints how near their limits they came.

Usage: python tests/zoo_sample.py FOLDER PRECISION. It goes on where it stopped.
docs/limits.md has its table.
"""

import json
import random
import subprocess
import sys
from pathlib import Path

from tabulate import tabulate

from dlmarks.results.run_folder import RunFolder

SEED = 0
COUNTS = {"timm": 12, "torchvision": 9, "keras": 5, "hf": 6}
FRAMEWORKS = ("pytorch", "tensorflow", "jax")
# The hub has no list to draw from, so these are well-known models of different families.
ON_THE_HUB = [
    *("HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2", "openai-community/gpt2"),
    *("google-t5/t5-small", "google/flan-t5-small", "distilbert/distilbert-base-uncased"),
    *("google-bert/bert-base-uncased", "FacebookAI/roberta-base", "dslim/bert-base-NER"),
    *("sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"),
    *("microsoft/resnet-50", "google/vit-base-patch16-224", "facebook/dinov2-small"),
]
# Prints so many of a zoo's names, in a random order, of those that two cores can bear.
DRAW = """
import json, os, random, sys
os.environ["KERAS_BACKEND"] = "torch"
import keras, timm, torch, torchvision
zoo, count, seed = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
names = {
    "timm": timm.list_models(),
    "torchvision": torchvision.models.list_models(torchvision.models),
    "keras": sorted(name for name in vars(keras.applications) if name[0].isupper()),
}[zoo]
def is_small(name):
    if zoo == "keras":
        model = getattr(keras.applications, name)(weights=None)
        return model.count_params() < 5e7 and (model.input_shape[1] or 0) < 300
    if zoo == "torchvision":
        weights = torchvision.models.get_model_weights(name).DEFAULT
        return weights.meta["num_params"] < 5e7 and weights.transforms.keywords["crop_size"] < 300
    with torch.device("meta"):
        model = timm.create_model(name)
    size = sum(weight.numel() for weight in model.parameters())
    return size < 5e7 and model.pretrained_cfg["input_size"][1] < 300
small = filter(is_small, random.Random(seed).sample(names, len(names)))
print(json.dumps([next(small) for _ in range(count)]))
"""
DLMARKS = [sys.executable, "-m", "dlmarks"]
ON_THE_CPU = ["--gpu", "cpu", "--runtime", "native"]


def drawn(zoo):
    if zoo == "hf":
        return random.Random(SEED).sample(ON_THE_HUB, COUNTS[zoo])
    packages = [f"--pip={name}" for name in ("timm", "torchvision", "keras")]
    command = [*DLMARKS, "exec", *ON_THE_CPU, "--framework", "pytorch", *packages, "--", "python"]
    printed = subprocess.check_output([*command, "-c", DRAW, zoo, str(COUNTS[zoo]), str(SEED)])
    return json.loads(printed.splitlines()[-1])


def record_of(model, framework, precision, folder):
    out = folder / f"{model}-{precision}".replace("/", "-").replace(":", "-")
    if not (out / "report.html").exists():
        chosen = ["--network", model, "--framework", framework, "--precision", precision]
        with out.with_name(f"{out.name}.log").open("w") as log:
            command = [*DLMARKS, "run", *ON_THE_CPU, "--quick", *chosen, "--out", out]
            subprocess.run(command, stdout=log, stderr=log, check=False)
    run = RunFolder(out)
    return run.history(run.read_manifest().cases[0].key).latest[1]


def share_of_limits(record):
    found = record.verification.model_dump() if record.verification else {}
    kinds = [
        kind for kind in ("logits", "gradient", "median_gradient") if found.get(f"{kind}_error")
    ]
    return max(
        (found[f"{kind}_error"] / found[f"{kind}_tolerance"] for kind in kinds), default=None
    )


def main(folder, precision):
    folder.mkdir(exist_ok=True)
    sample = folder / "sample.json"
    if not sample.exists():
        sample.write_text(json.dumps([f"{z}:{n}" for z in COUNTS for n in drawn(z)]))
    rows = []
    for position, model in enumerate(json.loads(sample.read_text())):
        framework = FRAMEWORKS[position % 3] if model.startswith("keras:") else "pytorch"
        record = record_of(model, framework, precision, folder)
        found = [record.status, share_of_limits(record), record.reason]
        rows.append([model, framework, precision, *found])
        print(*rows[-1], file=sys.stderr, flush=True)
    headers = ["model", "framework", "precision", "status", "share of a limit", "reason"]
    print(tabulate(rows, headers, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
