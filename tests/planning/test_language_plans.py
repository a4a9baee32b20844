"""Language models before they run: their counts, lengths, steps and memory."""

import json

import pytest

from dlmarks.catalog.decoder_costs import facts_of_step, values_read
from dlmarks.catalog.graph import load_network
from dlmarks.catalog.lookup import find_network
from dlmarks.catalog.paths import RECIPES
from dlmarks.errors import DlmarksError
from dlmarks.home import Home
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.provisioning.references import find_reference
from dlmarks.results.records import CaseKey
from support import DATA, H100, P100, machine

# Parameters; a token's MACs in the matrices, and with 2,048 tokens of context; and the values
# that it adds to the cache. They were computed apart from dlmarks, from the published shapes.
COUNTS = {
    "smollm2-135m": (134_515_008, 134_479_872, 205_258_752, 11_520),
    "llama-3.2-1b": (1_235_814_400, 1_235_746_816, 1_369_964_544, 16_384),
    "llama-3.1-8b": (8_030_261_248, 7_504_658_432, 8_041_529_344, 65_536),
}


def plan(*visible, study="language", frameworks=("pytorch",), **request):
    sweeps = {name: request.pop(name) for name in ("step", "sequence") if name in request}
    request = Request(study, frameworks=frameworks, sweeps=sweeps, cpu_baseline=False, **request)
    return make_plan(request, machine(*visible))


def shapes(planned):
    return [(c.network.name, c.step, c.batch, c.sequence) for c in planned.cases]


@pytest.mark.parametrize("name", COUNTS)
def test_the_counts_are_those_of_the_published_shapes(name):
    parameters, in_matrices, with_context, cached = COUNTS[name]
    network = find_network(name).resolved(2048)
    assert network.parameters == parameters
    assert facts_of_step(network, "forward-backward").macs == 2048 * with_context
    assert facts_of_step(network, "decode")[1:3] == (with_context, 1)
    head = network.classes * network.layers[-1]["input"][-1]
    assert facts_of_step(network, "prefill").macs == 2048 * with_context - 2047 * head
    assert values_read(network, 3) == pytest.approx(in_matrices + 3 * 2048 * cached, rel=3e-4)


@pytest.mark.parametrize("options", [{}, {"quick": True}])
def test_the_study_needs_no_reference_to_be_computed(options, tmp_path):
    for graph in plan(H100, **options).graphs:
        assert find_reference(graph, Home(tmp_path)), graph.reference_name


def test_every_reference_at_another_length_is_current(tmp_path):
    paths = list(RECIPES.glob("references/*@*.json"))
    assert paths
    for path in paths:
        name, _, rest = path.stem.partition("@")
        tokens, _, serves = rest.partition("-")
        network = find_network(name).resolved(int(tokens), serves=bool(serves))
        assert find_reference(network, Home(tmp_path)), path.name


def test_the_study_takes_the_best_settings_that_all_its_stacks_have():
    def settings(*visible, **request):
        return {(c.precision, c.mode) for c in plan(*visible, frameworks=(), **request).cases}

    assert settings(H100) == {("bf16", "compiled")}
    assert settings(P100) == {("fp16", "standard")}
    assert settings(quick=True) == {("fp32", "standard")}


def test_the_study_has_no_cpu_baseline():
    assert {c.device.name for c in make_plan(Request("language"), machine(H100)).cases} == {"h100"}


def test_what_cannot_fit_is_skipped_with_its_reason_unless_that_is_ignored():
    on_p100 = plan(P100)
    assert {(name, step) for name, step, *_ in shapes(on_p100)} == {
        ("smollm2-135m", "forward-backward-update"),
        ("llama-3.2-1b", "prefill"),
        ("llama-3.2-1b", "decode"),
    }
    reasons = [skipped.reason for skipped in on_p100.skipped]
    assert len(reasons) == 3
    assert reasons[-1] == (
        "decoding of llama-3.1-8b at batch 1 and 512 tokens needs about 16.2 GB, "
        "and 15.5 GB can be used"
    )
    assert shapes(plan(P100, checks_memory=False)) == shapes(plan(H100))


def test_a_name_with_two_sizes_keeps_what_fits_the_larger():
    def trains_the_1b(gpu):
        return ("llama-3.2-1b", "forward-backward-update", 8, 1024) in shapes(plan(gpus=(gpu,)))

    assert [trains_the_1b(gpu) for gpu in ("a100", "a100-40gb")] == [True, False]


def test_only_a_model_that_outgrows_its_gpu_is_sharded():
    what = {"networks": ("llama-3.2-1b", "llama-3.1-8b"), "step": ("forward-backward-update",)}
    planned = plan(gpus=("h100",), frameworks=(), ranks=(8,), batches=(8,), **what)
    assert {(c.network.name, c.stack.framework, c.sharding) for c in planned.cases} == {
        *(("llama-3.2-1b", framework, "none") for framework in ("pytorch", "tensorflow", "jax")),
        *(("llama-3.1-8b", framework, "full") for framework in ("pytorch", "jax")),
    }
    assert [skipped.framework for skipped in planned.skipped] == ["tensorflow"]


def test_a_step_picks_among_the_studys_entries_and_a_length_merges_them():
    assert shapes(plan(H100, networks=("llama-3.2-1b",), step=("decode",))) == [
        ("llama-3.2-1b", "decode", batch, 512) for batch in (1, 32)
    ]
    assert shapes(plan(H100, step=("prefill",), sequence=(64,))) == [
        ("smollm2-135m", "prefill", 4, 64),
        ("llama-3.2-1b", "prefill", 1, 64),
        ("llama-3.1-8b", "prefill", 1, 64),
    ]


def test_a_quick_run_shortens_a_decoder_and_no_other_network():
    quick = plan(study="modern", networks=("gpt2-small", "smollm2-135m"), step=("forward",))
    assert [(case.sequence, case.facts.tokens) for case in quick.cases] == [(None, 1024), (32, 32)]
    assert {case.network.name for case in plan().cases} == {"smollm2-135m"}


def test_any_network_of_tokens_can_have_another_length(cli):
    options = ("--gpu", "cpu", "--framework", "jax", "--network", "lstm-32", "--format", "json")
    cases = json.loads(cli("plan", *options, "--sequence", 32, "--sequence", 64).out)["cases"]
    assert [case["macs"] for case in cases] == [find_network(f"lstm-{n}").macs for n in (32, 64)]


def test_a_case_that_was_stored_without_a_length_keeps_its_id():
    key = CaseKey(host="h", device="d", runtime="r", stack="s", network="gpt2-small", batch=4)
    assert key.model_dump(exclude_defaults=True).keys().isdisjoint({"sequence", "sharding"})
    (case,) = plan(H100, study="modern", networks=("gpt2-small",), step=("forward",)).cases
    assert (case.sequence, case.sharding) == (key.sequence, key.sharding)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--network alexnet --sequence 8", "alexnet has no tokens"),
        ("--network timm:resnet18 --sequence 8", "the inputs that its own code gives"),
        ("--network gpt2-small --step decode", "so it has no decode step"),
        ("--network gpt2-small --ranks 2 --sharding full", "so it is not sharded"),
        ("--network smollm2-135m --sharding full", "needs --ranks of 2 or more"),
        ("--network smollm2-135m --step decode --ranks 2", "is timed on one rank"),
        ("--network smollm2-135m --step prefill --feed host", "its tokens on the device"),
        ("--network smollm2-135m --sequence 99999999999", "--sequence can be at most"),
        ("--network llama-3.1-8b --sequence 100000", "cannot take a sequence of 100,000 tokens"),
        ("--network llama-3.1-8b --step forward-backward-update", "needs about 1"),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(cli, options, message):
    assert message in cli("build", "--gpu", "h100", *options.split(), status=2).err


def test_a_retired_framework_is_left_out():
    (skipped,) = plan(frameworks=("mxnet",), step=("decode",)).skipped
    assert "is retired, and lacks the layers of smollm2-135m" in skipped.reason


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kv_heads: 2", "kv_heads: 4", "6 heads cannot be grouped equally around 4"),
        ("heads: 6", "heads: 16", "cannot share 48 features in equal pairs"),
    ],
)
def test_heads_that_do_not_divide_are_refused(tmp_path, old, new, message):
    path = tmp_path / "mine.yaml"
    path.write_text((DATA / "decoders/llama.yaml").read_text().replace(old, new, 1))
    with pytest.raises(DlmarksError, match=message):
        load_network(path)


def test_a_penalty_on_the_weights_is_not_sharded(cli, tmp_path):
    text = (DATA / "decoders/llama.yaml").read_text()
    (tmp_path / "mine.yaml").write_text(text.replace("clip_norm: 1", "l2: {words.table: 0.1}"))
    options = ("--network", "mine.yaml", "--ranks", 2, "--sharding", "full")
    assert "which the sharded step lacks" in cli("plan", "--gpu", "h100", *options).out
