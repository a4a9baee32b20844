"""An index of tiny wheels on loopback, so that a test decides which releases there are."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class WheelIndex(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Pages)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.wheels, self.requests, self.is_down = {}, [], False

    def publish(self, name, version, *needs, python=None):
        """Its module has the version as VERSION. Equal arguments give equal bytes."""
        module, info = name.replace("-", "_"), f"{name.replace('-', '_')}-{version}.dist-info"
        facts = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        facts += [f"Requires-Python: {python}"] if python else []
        facts += [f"Provides-Extra: {n.split(chr(34))[1]}" for n in needs if "extra ==" in n]
        files = {
            f"{module}.py": f"VERSION = {version}\n",
            f"{info}/METADATA": "\n".join([*facts, *(f"Requires-Dist: {n}" for n in needs), ""]),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for path, text in files.items():
                archive.writestr(zipfile.ZipInfo(path), text)
        self.wheels[f"{module}-{version}-py3-none-any.whl"] = content.getvalue()

    def page_at(self, path):
        if (name := path.strip("/")) in self.wheels:
            return self.wheels[name]
        prefix = name.removeprefix("simple/").replace("-", "_") + "-"
        return "".join(
            f'<a href="/{file}#sha256={hashlib.sha256(content).hexdigest()}">{file}</a>'
            for file, content in self.wheels.items()
            if file.startswith(prefix)
        ).encode()


class _Pages(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        page = self.server.page_at(self.path)
        self.send_response(503 if self.server.is_down else 200 if page else 404)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        return page

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def index(monkeypatch):
    """It is the only index, so a test must have its stacks built before it asks for this."""
    with WheelIndex() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("UV_INDEX_URL", "UV_DEFAULT_INDEX"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("PIP_INDEX_URL", f"{server.address}/simple")
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        yield server
        server.shutdown()
