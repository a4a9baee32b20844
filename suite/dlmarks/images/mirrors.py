"""Where packages come from. None of this enters a lock, an image or an image's name."""

import os
from pathlib import Path


def conda_channel() -> str:
    from rattler import Channel

    return Channel(os.environ.get("DLMARKS_CONDA_CHANNEL") or "conda-forge").base_url.rstrip("/")


def index_for_uv() -> dict[str, str]:
    """pip fetches what uv has resolved, so uv asks pip's index unless it has one of its own."""
    index = os.environ.get("PIP_INDEX_URL")
    has_own = os.environ.keys() & {"UV_INDEX_URL", "UV_DEFAULT_INDEX"}
    return {"UV_DEFAULT_INDEX": index} if index and not has_own else {}


def certificate_bundle() -> Path:
    """The authorities this host trusts; a mirror that inspects TLS is among them."""
    import ssl

    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    names = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
    candidates = [*map(os.environ.get, names), ssl.get_default_verify_paths().cafile]
    return Path(next((c for c in candidates if c and Path(c).is_file()), DEFAULT_CA_BUNDLE_PATH))
