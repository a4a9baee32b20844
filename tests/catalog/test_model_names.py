"""What the driver makes of a model's name and files, without running any of its code."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dlmarks.catalog.model import find_model, kept_model
from dlmarks.errors import DlmarksError
from support import DATA, FRAMEWORKS, run

MODELS = DATA / "models"


def planned(cli, *options):
    return json.loads(cli("plan", "--gpu", "cpu", "--format", "json", *options).out)


@pytest.mark.parametrize(
    ("given", "name", "frameworks", "batch"),
    [
        ("torchvision:resnet50", "torchvision:resnet50", ["pytorch"], 32),
        ("TIMM: resnet18.a1_in1k", "timm:resnet18.a1_in1k", ["pytorch"], 32),
        ("hf:owner/model", "hf:owner/model", ["pytorch"], 8),
        ("keras:MobileNetV2", "keras:MobileNetV2", list(FRAMEWORKS), 32),
        (f"{MODELS}/models.py:unet", "models.py:unet", ["pytorch"], 32),
        (f"{MODELS}/in_keras.py:two_inputs", "in_keras.py:two_inputs", list(FRAMEWORKS), 32),
    ],
)
def test_a_model_is_planned_in_the_frameworks_that_can_run_it(cli, given, name, frameworks, batch):
    plan = planned(cli, "--network", given, "--network", "alexnet")
    own = [case for case in plan["cases"] if case["network"] == name]
    assert [(case["framework"], case["batch"]) for case in own] == [(f, batch) for f in frameworks]
    assert (len(plan["cases"]), plan["skipped"]) == (len(own) + 3, [])
    assert name in cli("plan", "--gpu", "cpu", "--network", given).out


def test_a_framework_that_was_asked_for_is_missed(cli):
    plan = planned(cli, "--network", "timm:x", "--framework", "jax", "--framework", "pytorch")
    assert [entry["reason"] for entry in plan["skipped"]] == [
        "timm:x is written for another framework"
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("torchvison:resnet50", "did you mean 'torchvision'"),
        ("models.py", "give models.py:FUNCTION"),
        ("models.py:", "give models.py:FUNCTION"),
        ("absent.py:f", "there is no model file absent.py"),
        (f"{MODELS}/models.py:unet()", "is not the name of a function"),
        ("timm:", "is not the name of a model in timm"),
        ("hf:a/../../b", "is not the name of a model"),
        ("hf:./absent", "there is no absent/config.json"),
    ],
)
def test_a_wrong_name_is_explained(cli, given, message):
    assert message in cli("plan", "--gpu", "cpu", "--network", given, status=2).err


def test_the_driver_never_runs_the_file(cli, tmp_path):
    (tmp_path / "loud.py").write_text("open('ran', 'w')\n")
    assert planned(cli, "--network", "loud.py:f")["cases"]
    assert not (tmp_path / "ran").exists()


def test_two_files_of_one_name_are_refused(cli, tmp_path):
    (tmp_path / "models.py").write_text("")
    both = ["--network", "models.py:unet", "--network", f"{MODELS}/models.py:unet"]
    assert "two networks are named" in cli("plan", "--gpu", "cpu", *both, status=2).err


def test_its_own_files_come_along_and_change_its_fingerprint(tmp_path):
    files = {
        "net.py": "from .parts import a\nimport timm.layers\nopen('sizes.yaml'), 'big.pt', '\\0'",
        "parts/__init__.py": "from . import a",
        "parts/a.py": "import torchvision",
        "sizes.yaml": "width: 4",
        "big.pt": "0" * 2_000_000,
        "other.py": "import keras",
    }
    (tmp_path / "parts").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    model = find_model("net.py:f", tmp_path)
    assert set(model.sources) == set(files) - {"big.pt", "other.py"}
    assert model.packages("pytorch") == ("torchvision", "timm")
    before = model.fingerprint()
    (tmp_path / "parts/a.py").write_text("")
    assert find_model("net.py:f", tmp_path).fingerprint() != before


def test_a_run_without_the_models_file_says_so(tmp_path):
    with pytest.raises(DlmarksError, match="there is no model file"):
        kept_model("models.py:unet", tmp_path)


ON_THE_HUB = {
    "config.json": json.dumps({"auto_map": {"AutoModel": "net.Net", "AutoConfig": "a/b--c.D"}}),
    "net.py": "from .parts import block\n",
    "parts.py": "from .net import Net\n",
    "model.safetensors": "weights",
}
FETCH = """
import sys
from dataclasses import replace
from dlmarks.catalog.model import find_model
from dlmarks.errors import DlmarksError
from dlmarks.progress import Progress
from dlmarks.provisioning.hub import ensure_configuration

for name, trusts in [("a/net", False), ("a/net", False), ("a/net", True), ("a/absent", False)]:
    model = replace(find_model("hf:" + name), runs_remote_code=trusts)
    try:
        ensure_configuration(model, Progress())
        print(*model.sources)
    except DlmarksError as error:
        print(error.seen)
"""


def test_only_a_configuration_is_fetched_unless_the_code_is_trusted(tmp_path):
    fetched = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            text = ON_THE_HUB.get(self.path.removeprefix("/a/net/resolve/main/"))
            self.send_response(200 if text else 404)
            headers = {"ETag": '"1"', "X-Repo-Commit": "a" * 40, "Content-Length": len(text or "")}
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            return text

        def do_GET(self):
            text = self.do_HEAD()
            fetched.extend([self.path.rpartition("/")[2]] if text else [])
            self.wfile.write((text or "").encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        places = {"DLMARKS_HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf")}
        mirror = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        done = run([sys.executable, "-c", FETCH], env=os.environ | places | mirror)
        server.shutdown()
    *found, refusal = done.stdout.splitlines()
    assert found == ["config.json", "config.json", "config.json net.py parts.py"]
    assert fetched == ["config.json", "net.py", "parts.py"]
    assert refusal.startswith("cannot fetch config.json of a/absent from the Hugging Face hub")
    assert "404" in refusal
