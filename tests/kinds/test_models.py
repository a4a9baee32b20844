"""Users' own models and those of zoos, through whole runs in the real frameworks."""

import json
import shlex
import shutil

import pytest

from dlmarks.results.run_folder import RunFolder
from support import BRIEF, DATA, FRAMEWORKS, cells_of, dlmarks, repeated, run

pytestmark = [pytest.mark.frameworks, pytest.mark.system]

MODELS = DATA / "models"
NATIVE = (*BRIEF, "--runtime", "native")
UPDATE = "forward-backward-update"


def own(*functions, file="models.py"):
    return repeated("--network", [f"{MODELS / file}:{function}" for function in functions])


def records_of(folder):
    stored = RunFolder(folder)
    return [stored.history(case.key).latest[1] for case in stored.read_manifest().cases]


def by_function(folder):
    return {record.key.network.partition(":")[2]: record for record in records_of(folder)}


def statuses(folder):
    return {(record.status, record.reason) for record in records_of(folder)}


def test_models_as_users_write_them_are_verified(tmp_path):
    networks = own("unet", "tagger", "time_first")
    done = dlmarks("run", *NATIVE, *networks, "--batch", 12, "--step", UPDATE, "--out", tmp_path)
    assert "A model's reference is its own code" in done.stdout
    assert statuses(tmp_path) == {("verified", None)}
    found = by_function(tmp_path)
    routes = {name: record.verification.route for name, record in found.items()}
    assert routes == {
        "unet": "4 distinct samples",
        "tagger": "4 distinct samples",
        "time_first": "12 distinct samples",
    }
    assert all(record.verification.update_error is not None for record in found.values())
    unet, tagger, _ = cells_of(tmp_path)
    convolutions = [(3, 8, 9, 256), (8, 16, 9, 64), (24, 8, 9, 256), (8, 2, 1, 256)]
    assert unet["macs"] == sum(a * b * area * places for a, b, area, places in convolutions)
    assert unet["parameters"] == sum(a * b * area + b for a, b, area, _ in convolutions) + 64 + 6
    assert (unet["reference"], tagger["tokens"]) == ("own", 7)
    assert "reference is the model&#39;s own" in (tmp_path / "report.html").read_text()


def test_a_model_that_cannot_be_checked_is_timed_with_the_reason(tmp_path):
    reasons = {
        "only_in_fp32": "it does not run in float64: RuntimeError",
        "noisy": "it draws random numbers other than those of dropout",
        "silent": "its outputs are all zero",
        "same_samples": "its results hardly differ between samples",
        "unrepeatable": "it gets other weights or inputs each time",
    }
    dlmarks("run", *NATIVE, *own(*reasons), "--batch", 4, "--out", tmp_path)
    for function, record in by_function(tmp_path).items():
        assert (record.status, bool(record.step)) == ("unverified", True)
        assert record.reason.startswith(reasons[function])


def test_bad_input_costs_its_own_case(tmp_path):
    (tmp_path / "broken.py").write_text("import torch\ndef f(batch:\n")
    (tmp_path / "script.py").write_text("import sys\nsys.exit(2)\n")
    reasons = {
        "f": "SyntaxError: '(' was never closed (broken.py, line 2: def f(batch:)",
        "main": "the file ends the program",
        "gives_nan": "the model gives NaN or infinity, first seen in what 0 (Odd) gives",
        "nan_loss": "the model or its loss gives NaN or infinity",
        "loss_of_each": "the loss is a Tensor of shape (4,), not a tensor of one value",
        "model_alone": "model_alone returned a Linear, not (model, inputs)",
        "wrong_shape": "(models.py, line 24: return self.head(",
        "needs_a_package": "add it with --pip scikit-learn (models.py, line 128: import sklearn)",
        "unte": "models.py has no function 'unte'; did you mean 'unet'?",
        "resnet5O": "torchvision has no model 'resnet5O'; did you mean 'resnet50'?",
    }
    others = ["broken.py:f", "script.py:main", "torchvision:resnet5O", DATA / "tiny.yaml"]
    networks = [*own(*list(reasons)[2:-1]), *repeated("--network", others)]
    options = ["--framework", "pytorch", "--batch", 4, "--out", "run"]
    dlmarks("run", *NATIVE, *networks, *options, cwd=tmp_path, status=1)
    found = by_function(tmp_path / "run")
    assert found.pop("").status == "verified"
    assert set(found) == set(reasons)
    for function, record in found.items():
        assert record.status == "failed"
        assert reasons[function] in record.reason


FAULTS = {
    "model_gradient_dropped": "no gradient for",
    "model_half_batch_skipped": "output off by",
    "model_half_batch_skipped_backward": "the median gradient off by",
    "model_in_bf16": "output off by",
    "model_gradient_reversed": "off by 2 (limit 0.05)",
}


def assert_caught(folder, faults, *options):
    """The first batch has no fault, and shows that the model is verified without one."""
    batches = dict(zip(range(8, 100, 4), faults, strict=False))
    sizes = repeated("--batch", [4, *batches])
    dlmarks("run", *NATIVE, *options, *sizes, "--out", folder, faults=batches, status=1)
    sound, *faulty = records_of(folder)
    assert sound.status == "verified", sound.reason
    for record, words in zip(faulty, faults.values(), strict=True):
        assert record.status in ("mismatch", "unsupported"), record.key.batch
        assert words in record.reason


@pytest.mark.parametrize(
    "model",
    [
        f"{MODELS}/vision.py:vit",
        pytest.param("torchvision:vit_b_32", marks=pytest.mark.exhaustive),
        pytest.param("torchvision:resnet18", marks=pytest.mark.exhaustive),
    ],
    ids=lambda name: name.rpartition(":")[2],
)
def test_planted_faults_are_caught(model, tmp_path):
    assert_caught(tmp_path, FAULTS, "--network", model)


def test_planted_faults_are_caught_in_bf16(tmp_path):
    faults = {name: FAULTS[name] for name in list(FAULTS)[:3]}
    faults["model_in_fp32"] = "computes nothing in bf16"
    assert_caught(tmp_path, faults, *own("unet"), "--precision", "bf16")


def test_one_stray_gradient_in_bf16_is_neither_a_mismatch_nor_verified(tmp_path):
    options = ["--batch", 4, "--precision=bf16", "--out", tmp_path]
    dlmarks("run", *NATIVE, *own("unet"), *options, faults={4: "model_gradient_reversed"})
    (record,) = records_of(tmp_path)
    assert (record.status, "up.0.weight off by 2" in record.reason) == ("unverified", True)


def test_a_layer_norms_long_sums_stay_exact_in_bf16(tmp_path):
    dlmarks("run", *NATIVE, *own("many_rows"), "--batch", 4, "--precision=bf16", "--out", tmp_path)
    (record,) = records_of(tmp_path)
    assert (record.status, record.verification.gradient_error < 0.05) == ("verified", True)


def test_the_update_and_inference_are_checked(tmp_path):
    faults = {"model_not_updated": "update of", "model_infers_as_it_trains": "output off by"}
    assert_caught(tmp_path, faults, *own("unet"), "--step", UPDATE)


def test_a_model_that_fills_a_cache_at_its_first_call_is_compiled(tmp_path):
    dlmarks("run", *NATIVE, *own("caching"), "--batch", 4, "--mode=compiled", "--out", tmp_path)
    assert statuses(tmp_path) == {("verified", None)}


def test_ranks_must_share_their_gradients(tmp_path):
    assert_caught(tmp_path, {"model_not_reduced": "gradient"}, *own("unet"), "--ranks", 2)


KERAS = own("two_inputs", file="in_keras.py")


def test_a_keras_model_is_the_same_in_all_three_frameworks(tmp_path):
    dlmarks("run", *NATIVE, *KERAS, "--batch", 8, "--step", UPDATE, "--out", tmp_path)
    assert statuses(tmp_path) == {("verified", None)}
    records = records_of(tmp_path)
    losses = [record.verification.reference_loss for record in records]
    assert losses == pytest.approx([losses[0]] * len(FRAMEWORKS), rel=1e-5)
    convolutions, attention = 36 * 27 * 8 + 16 * 9 * 8, 4 * 5 * 8 * 8 + 2 * 5 * 5 * 8
    lstm, dense = 5 * (8 + 6) * 24, (128 + 6) * 40
    assert {record.macs for record in records} == {convolutions + attention + lstm + dense}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "options",
    [
        ("--ranks", 2),
        ("--precision", "bf16", "--feed", "host"),
        ("--mode", "compiled"),
        ("--step", "forward"),
    ],
    ids=str,
)
def test_a_keras_model_takes_every_setting(options, tmp_path):
    dlmarks("run", *NATIVE, *KERAS, "--batch", 8, *options, "--out", tmp_path)
    assert statuses(tmp_path) == {("verified", None)}
    assert len(records_of(tmp_path)) == len(FRAMEWORKS)


def test_a_run_keeps_the_models_files_and_is_repeated_from_them(folder):
    shutil.copytree(MODELS, folder / "my models")
    study = folder / "my models/study.yaml"
    study.write_text(
        (DATA / "brief.yaml").read_text().replace("tiny.yaml", "models.py:unet\n    batches: [4]")
    )
    dlmarks("run", *NATIVE, "--study", study, "--out", folder / "run")
    kept = {path.name for path in (folder / "run/inputs/models").glob("*/*")}
    assert kept == {"models.py", "blocks.py", "widths.json"}
    (cell,) = cells_of(folder / "run")
    run([*shlex.split(cell["rerun"]), "--out", folder / "rerun"])
    shutil.rmtree(folder / "my models")
    dlmarks("reproduce", folder / "run", "--out", folder / "again")
    assert statuses(folder / "again") == statuses(folder / "rerun") == {("verified", None)}


LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "torch_dtype": "bfloat16",
    **{"vocab_size": 99, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "attention_dropout": 0.1},
}
REMOTE_CODE = """
import torch
from transformers import PretrainedConfig, PreTrainedModel

class Config(PretrainedConfig):
    model_type = "remote"

class Remote(PreTrainedModel):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.table = torch.nn.Embedding(config.vocab_size, 4)

    def forward(self, input_ids):
        return self.table(input_ids)
"""


def test_hf_folders_run_their_own_code_only_when_asked(tmp_path):
    classes = {"AutoConfig": "code.Config", "AutoModel": "code.Remote"}
    remote = {"model_type": "remote", "vocab_size": 9, "auto_map": classes}
    for name, configuration in {"llama": LLAMA, "remote": remote}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(configuration))
    (tmp_path / "remote/code.py").write_text(REMOTE_CODE)
    networks = repeated("--network", ["hf:llama", "hf:./remote"])
    dlmarks("run", *NATIVE, *networks, "--out", "wary", cwd=tmp_path, status=1)
    llama, refused = records_of(tmp_path / "wary")
    assert (llama.status, llama.tokens) == ("verified", 128)
    assert (refused.status, "--trust-remote-code" in refused.reason) == ("failed", True)
    assert not list((tmp_path / "wary").rglob("*.py"))
    dlmarks("run", *NATIVE, *networks[2:], "--trust-remote-code", "--out", "bold", cwd=tmp_path)
    (trusted,) = records_of(tmp_path / "bold")
    assert (trusted.status, "--trust-remote-code" in trusted.rerun) == ("verified", True)


@pytest.mark.exhaustive
def test_a_model_is_tuned(tmp_path):
    dlmarks("run", *NATIVE, *own("unet"), "--batch", 4, "--tuned", "--out", tmp_path)
    (record,) = records_of(tmp_path)
    assert {trial.status for trial in record.tuning.trials} == {"verified"}
    tried = [trial.settings for trial in record.tuning.trials]
    assert {settings.mode for settings in tried} == {"standard", "compiled"}
    assert {settings.options["layout"] for settings in tried} == {"NCHW", "NHWC"}
