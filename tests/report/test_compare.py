import json
from xml.etree import ElementTree

import pytest

from stored_runs import write_plan, write_run

STEADY = [100, 100.5, 99.5]
ALEXNET, VGG = ("p100", "jax 0.12", "alexnet"), ("p100", "jax 0.12", "vgg-a")


@pytest.fixture
def compare(cli, folder):
    def call(old, new, *options, status=0, **new_machine):
        runs = write_run(folder / "old", old), write_run(folder / "new", new, **new_machine)
        return cli("compare", *runs, *options, status=status).out

    return call


@pytest.mark.parametrize(
    ("new", "options", "verdict", "status"),
    [
        ([101, 100, 102], [], "unchanged", 0),
        ([120, 121, 119], [], "slower", 1),
        ([120, 121, 119], ["--threshold", "25"], "unchanged", 0),
        ([100, 120, 144], [], "unclear", 0),
        ([80, 81, 79], [], "faster", 0),
        ([200], [], "no interval", 0),
    ],
)
def test_only_a_whole_interval_past_the_threshold_is_a_regression(
    compare, new, options, verdict, status
):
    found = json.loads(compare({VGG: STEADY}, {VGG: new}, "--format=json", *options, status=status))
    assert (found["cases"][0]["verdict"], found["regression"]) == (verdict, bool(status))


def test_a_driver_upgrade_that_brings_a_new_stack_is_compared_and_explained(compare):
    new = {("p100", "jax 0.13", "alexnet"): [120, 121, 119]}
    text = compare({ALEXNET: STEADY}, new, driver="580.65.06", status=1)
    assert text.startswith("Regression: more than 5% slower in 1 of 1 case.")
    assert "1.200" in text
    assert "driver: 535.54.03 -> 580.65.06" in text
    assert "framework version: 0.12 -> 0.13" in text


def test_two_versions_are_each_compared_with_themselves(compare):
    times = {ALEXNET: STEADY, ("p100", "jax 0.9", "alexnet"): [300, 301, 299]}
    found = json.loads(compare(times, dict(reversed(times.items())), "--format=json"))
    assert [case["ratio"] for case in found["cases"]] == [1, 1]
    assert found["environment"] == []


OLD = {ALEXNET: STEADY, VGG: STEADY, ("cpu", "jax 0.12", "alexnet"): STEADY}
NEW = {ALEXNET: STEADY, VGG: ["failed"], ("p100", "pytorch 2.7", "vgg-a"): STEADY}


@pytest.mark.parametrize(("options", "status"), [([], 0), (["--strict"], 1)])
def test_failing_and_one_sided_cases_are_listed(compare, options, status):
    text = compare(OLD, NEW, *options, status=status)
    assert "Newly failing:\n  p100 jax-0.12 vgg-a b128: failed (it broke)" in text
    assert "Only in the old results:\n  cpu jax-0.12 alexnet" in text
    assert "Only in the new results:\n  p100 pytorch-2.7 vgg-a" in text


def test_junit(compare):
    new = NEW | {ALEXNET: [150, 151, 149]}
    suite = ElementTree.fromstring(compare(OLD, new, "--format", "junit", status=1))[0]
    counts = {name: suite.get(name) for name in ("tests", "failures", "errors", "skipped")}
    assert counts == {"tests": "5", "failures": "2", "errors": "1", "skipped": "2"}
    assert "new/old 1.500" in suite.find("testcase/failure").get("message")


def test_junit_names_keep_the_order_that_histories_know(cli, tmp_path):
    rows = "d,f,n,1,5,forward,1,fp32\nd,f,n,1,5,forward-backward,2,bf16\n"
    (tmp_path / "t.csv").write_text(
        f"device,framework,network,batch,ms,step,ranks,precision\n{rows}"
    )
    names = cli("compare", "t.csv", "t.csv", "--format", "junit").out
    assert "d f n b1 precision=fp32 step=forward ranks=1" in names


def test_imported_tables_are_said_to_have_no_interval(cli):
    text = cli("compare", "published:microway", "published:microway", "--format", "markdown").out
    assert "No interval in 62 of 62 cases" in text


def test_bad_requests(cli):
    both = ("compare", "published:microway", "published:convnet-benchmarks")
    assert "no case in common" in cli(*both, status=2).err
    assert "makes no sense" in cli(*both, "--threshold", "nan", status=2).err
    assert "did you mean 'microway'" in cli("compare", "published:microwave", "x", status=2).err


def test_in_a_fleet_a_host_is_compared_only_with_itself(cli, folder):
    both = "host,device,framework,network,batch,ms\na,p100,jax,vgg-a,1,5\nb,p100,jax,vgg-a,1,9\n"
    (folder / "old.csv").write_text(both + "a,p100,jax,alexnet,1,80\n")
    (folder / "new.csv").write_text(both + "b,p100,jax,alexnet,1,200\n")
    found = json.loads(cli("compare", folder / "old.csv", folder / "new.csv", "--format=json").out)
    assert [case["ratio"] for case in found["cases"]] == [1, 1]
    assert (found["only_old"][0]["host"], found["only_new"][0]["host"]) == ("a", "b")


@pytest.fixture
def scripted(folder):
    """A run of a script whose three processes printed these values."""

    def write(name, values, **metric):
        study = folder / "study.yaml"
        study.write_text("frameworks: [jax]\nscripts: [{name: train, command: [python]}]\n")
        run = write_plan(folder / name, lambda case: 5, study=str(study), gpus=("cpu",))
        for path, value in zip(sorted(run.glob("cases/*/*")), values, strict=True):
            printed = [{"name": "throughput", "value": value, "unit": "images/s"} | metric]
            stored = json.loads(path.read_text()) | {"status": "unverified", "metrics": printed}
            path.write_text(json.dumps(stored))
        return run

    return write


@pytest.mark.parametrize(
    ("new", "better", "verdict"),
    [
        ([200, 201, 199], "higher", "slower"),
        ([200, 201, 199], "lower", "faster"),
        ([800, 801, 799], "lower", "slower"),
        ([400, 401, 399], "higher", "unchanged"),
        ([0, 0, 0], "higher", "slower"),
        ([-400, -401, -399], "lower", "faster"),
        ([200, 201, 199], None, "no direction"),
    ],
)
def test_a_metric_is_judged_in_the_direction_that_the_study_states(
    cli, scripted, new, better, verdict
):
    runs = scripted("old", [400, 402, 398]), scripted("new", new, better=better)
    status = int(verdict == "slower")
    (metric,) = json.loads(cli("compare", *runs, "--format=json", status=status).out)["metrics"]
    assert (metric["old_value"], metric["new_value"], metric["verdict"]) == (400, new[0], verdict)
    text = cli("compare", *runs, status=status).out
    assert "throughput, images/s" in text
    assert ("`better: higher`" in text) == (better is None)
    suite = ElementTree.fromstring(cli("compare", *runs, "--format=junit", status=status).out)[0]
    assert suite.get("failures") == str(status)


def test_a_metric_that_has_gone_or_changed_its_unit_is_listed(cli, scripted):
    runs = scripted("old", [4, 4, 4]), scripted("new", [4, 4, 4], unit="batches/s")
    assert "Missing from the new results: 1 metric." in cli("compare", *runs).out
    assert "throughput, images/s" in cli("compare", *runs, "--strict", status=1).out
