"""The default base, from a real registry on loopback that stands as Docker Hub's mirror."""

import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dlmarks.catalog.lookup import find_stack
from dlmarks.errors import DlmarksError
from dlmarks.home import Home
from dlmarks.images import registry
from dlmarks.images.base import BOOTSTRAP, REGISTRY, base_archive, candidate_bases
from dlmarks.progress import Progress
from support import DATA, PROJECT, cells_of, dlmarks, run, unavailable, wait_until

DIGEST = "sha256:" + "ab" * 32


class Registry:
    def __init__(self, folder):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        settings = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(folder / "blobs")}},
            "http": {"addr": self.address},
        }
        (folder / "registry.yml").write_text(json.dumps(settings))
        command = ["docker-registry", "serve", folder / "registry.yml"]
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
        )
        wait_until(self._answers, self.process, limit_s=30)

    def _answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def push(self, edition):
        """Moves the default base's tag to a new image, and returns its digest."""
        name = f"{self.address}/library/{REGISTRY.reference}"
        archive = base_archive(BOOTSTRAP, Home.from_environment(), Progress())
        run(["docker", "import", "--change", f"ENV EDITION={edition}", archive, name])
        digest = run(["docker", "push", name]).stdout.split("digest: ")[1].split()[0]
        run(["docker", "rmi", name])
        return digest

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def forget(self, engine):
        """Removes what an engine has pulled from here."""
        listing = [engine, "images", "--digests", "--format={{.Repository}} {{.ID}}"]
        for line in run(listing).stdout.splitlines():
            if line.startswith(self.address):
                subprocess.run([engine, "rmi", "--force", line.split()[1]], capture_output=True)


@pytest.fixture
def mirror(docker, tmp_path, monkeypatch):
    if not shutil.which("docker-registry"):
        unavailable("docker-registry is not installed")
    started = Registry(tmp_path)
    monkeypatch.setenv("DLMARKS_REGISTRY", started.address)
    yield started
    started.stop()
    for engine in filter(shutil.which, ("docker", "podman")):
        started.forget(engine)


def origin(folder):
    assert [cell["status"] for cell in cells_of(folder)] == ["verified"]
    (record,) = folder.glob("cases/*/*.json")
    provenance = json.loads(record.read_text())["provenance"]
    return provenance["base"], provenance["base_digest"]


@pytest.mark.engines
@pytest.mark.parametrize("runtime", ["docker", "podman", "apptainer"], indirect=True)
def test_the_default_base_is_pulled_recorded_reproduced_and_done_without(runtime, mirror, tmp_path):
    # Under a name of its own, so that no image on the bootstrapped base is found first.
    jax, stack = find_stack("jax-0.12-cpu"), tmp_path / "pulled.yaml"
    shutil.copy(jax.path, stack)
    shutil.copy(jax.lock_path, stack.with_suffix(".lock"))
    (home := tmp_path / "home").mkdir()
    for name in ("packages", "bases"):
        (home / name).symlink_to(runtime.home.folder(name))
    environment = {k: v for k, v in os.environ.items() if k != "DLMARKS_BASE"}
    options = {"env": environment | {"DLMARKS_HOME": str(home)}}

    def suite(out):
        words = f"--study {DATA / 'brief.yaml'} --stack {stack} --out {tmp_path / out}"
        make = ["make", "-C", PROJECT, "suite", "GPU=cpu", f"RUNTIME={runtime.name}"]
        return run([*make, f"ARGS={words}"], **options).stderr

    def reproduce(out):
        words = ("reproduce", tmp_path / "first", "--threshold=1e6", "--out", tmp_path / out)
        return dlmarks(*words, **options).stderr

    def remove_images():
        (home / "bases").unlink()
        for note in home.glob("images/*/base-*"):
            note.unlink()  # other homes have images on it
        dlmarks("clean", "images", **options)
        (home / "bases").symlink_to(runtime.home.folder("bases"))
        shutil.rmtree(home / "apptainer", ignore_errors=True)
        if runtime.storage:
            mirror.forget(runtime.name)

    try:
        first = mirror.push("first")
        suite("first")
        assert origin(tmp_path / "first") == (REGISTRY.identity, first)
        assert "Building" not in reproduce("at once")

        assert mirror.push("second") != first
        remove_images()
        assert "Building" in reproduce("later")
        assert origin(tmp_path / "later") == (f"{REGISTRY.identity}@{first}", first)
        words = ("exec", f"--runtime={runtime.name}", f"--stack={stack}")
        pinned = f"--base={REGISTRY.identity}@{first}"
        assert dlmarks(*words, pinned, "printenv", "EDITION", **options).stdout == "first\n"

        mirror.stop()
        remove_images()
        assert "so the base is made from Debian's packages" in suite("without")
        assert origin(tmp_path / "without")[0] == BOOTSTRAP.identity
    finally:
        remove_images()


@pytest.mark.engines
def test_a_credential_helper_that_is_gone_does_not_stop_a_pull(
    docker, mirror, tmp_path, monkeypatch
):
    digest = mirror.push("first")
    (tmp_path / "config.json").write_text('{"credsStore": "gone"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    assert type(docker)(docker.home, Progress()).pull(REGISTRY.source) == digest


@pytest.mark.parametrize(
    ("named", "source"),
    [
        ("debian:12", "hub.example:5000/proxy/library/debian:12"),
        ("docker.io/nvidia/cuda:12.9", "hub.example:5000/proxy/nvidia/cuda:12.9"),
        (f"debian:12@{DIGEST}", f"hub.example:5000/proxy/library/debian@{DIGEST}"),
        ("site.example/debian", "site.example/debian"),
        (f"localhost:5000/debian@{DIGEST}", f"localhost:5000/debian@{DIGEST}"),
    ],
)
def test_only_docker_hubs_images_come_from_the_mirror(monkeypatch, named, source):
    monkeypatch.setenv("DLMARKS_REGISTRY", "https://hub.example:5000/proxy/")
    assert candidate_bases(named)[0].source == source


def test_a_mirror_that_is_no_host_is_refused(monkeypatch):
    monkeypatch.setenv("DLMARKS_REGISTRY", "mirror")
    with pytest.raises(DlmarksError, match="names no mirror"):
        registry.mirrored("debian")


def test_a_registry_that_wants_a_token_tells_its_digest(monkeypatch):
    """Docker Hub does, even for a public image."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            is_known = self.headers["Authorization"] == "Bearer granted"
            is_there = self.path == "/v2/library/debian/manifests/12"
            self.send_response((200 if is_there else 404) if is_known else 401)
            terms = f'realm="http://{address}/token",service="hub",scope="repository:a:pull"'
            self.send_header(
                *(
                    ("Docker-Content-Digest", DIGEST)
                    if is_known
                    else ("WWW-Authenticate", f"Bearer {terms}")
                )
            )
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            if self.path == "/token?service=hub&scope=repository%3Aa%3Apull":
                self.wfile.write(b'{"token": "granted"}')

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        found = [registry.resolve_digest(f"{address}/library/debian:{tag}") for tag in (12, 13)]
        server.shutdown()
    assert found == [DIGEST, None]
