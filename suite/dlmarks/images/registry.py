"""The names of images in a registry, and the digests that they stand for."""

import os
import re

from dlmarks.errors import DlmarksError
from dlmarks.images import mirrors

_DOCKER_HUB = "registry-1.docker.io"
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_TIMEOUT_S = 20


def _host_and_path(reference: str) -> tuple[str | None, str]:
    """An image of Docker Hub's has no host."""
    first, slash, rest = reference.partition("/")
    has_host = slash and (first == "localhost" or re.search(r"[.:]", first))
    if has_host and first != "docker.io":
        return first, rest
    path = rest if has_host else reference
    return None, path if "/" in path else f"library/{path}"


def repository_of(reference: str) -> str:
    return re.sub(r"(:[\w.-]+)?(@.*)?$", "", reference)


def pinned(reference: str, digest: str | None) -> str:
    """Without its tag, which Podman and Apptainer refuse beside a digest."""
    return f"{repository_of(reference)}@{digest}" if digest else reference


def mirrored(reference: str) -> str:
    """Docker Hub's images come from DLMARKS_REGISTRY, where that is set."""
    mirror = re.sub(r"^\w+://", "", os.environ.get("DLMARKS_REGISTRY", "")).strip("/ ")
    host, path = _host_and_path(reference)
    if host or not mirror:
        return reference
    if not re.fullmatch(r"\w[\w.:/-]*", mirror) or not _host_and_path(f"{mirror}/{path}")[0]:
        raise DlmarksError(
            f"DLMARKS_REGISTRY is '{mirror}', which names no mirror of Docker Hub",
            fix="give a host and perhaps a port and a path, such as mirror.example:5000/hub",
        )
    return f"{mirror}/{path}"


def is_on_loopback(reference: str) -> bool:
    """Docker needs no TLS from such a registry, and the other engines are told the same."""
    return bool(
        re.fullmatch(r"(localhost|127(\.\d+){3})(:\d+)?", _host_and_path(reference)[0] or "")
    )


def resolve_digest(reference: str) -> str | None:
    """None if the registry does not tell an anonymous caller. The engine may still get in."""
    import requests

    host, path = _host_and_path(reference)
    repository = repository_of(path)
    tag = path.removeprefix(repository)[1:] or "latest"
    scheme = "http" if is_on_loopback(reference) else "https"
    url = f"{scheme}://{host or _DOCKER_HUB}/v2/{repository}/manifests/{tag}"
    with requests.Session() as session:
        session.verify = str(mirrors.certificate_bundle())
        session.headers["Accept"] = ", ".join(_MANIFEST_TYPES)
        try:
            answer = session.head(url, timeout=_TIMEOUT_S, allow_redirects=True)
            kind, _, terms = answer.headers.get("WWW-Authenticate", "").partition(" ")
            if kind.lower() == "bearer":
                challenge = requests.utils.parse_dict_header(terms)  # type: ignore[no-untyped-call]
                grant = session.get(challenge.pop("realm"), params=challenge, timeout=_TIMEOUT_S)
                token = grant.json().get("token") or grant.json()["access_token"]
                session.headers["Authorization"] = f"Bearer {token}"
                answer = session.head(url, timeout=_TIMEOUT_S, allow_redirects=True)
        except (requests.RequestException, KeyError):
            return None
    digest = answer.headers.get("Docker-Content-Digest", "")
    return digest if answer.ok and re.fullmatch(r"sha256:[0-9a-f]{64}", digest) else None
