"""The wheels that a stack's Python can use on the oldest system that locks target."""

from packaging import tags

from dlmarks.catalog.lock import GLIBC
from dlmarks.catalog.platforms import X86_64, processor_of
from dlmarks.catalog.versions import version_key

_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def platform_tags(platform: str) -> list[str]:
    """Best first."""
    names = []
    for minor in range(version_key(GLIBC)[1], 4, -1):
        names += [f"manylinux_2_{minor}", *([_OLD_NAMES[minor]] if minor in _OLD_NAMES else [])]
    return [f"{name}_{processor_of(platform)}" for name in names]


def uv_platform(platform: str) -> str:
    return f"{processor_of(platform)}-manylinux_{GLIBC.replace('.', '_')}"


def wheel_tags(python: str, platform: str = X86_64) -> list[tags.Tag]:
    """Best first."""
    version = version_key(python)[:2]
    interpreter = "cp" + "".join(map(str, version))
    abi = interpreter + ("m" if version < (3, 8) else "")
    return [
        *tags.cpython_tags(version, [abi], platform_tags(platform)),
        *tags.compatible_tags(version, interpreter, platform_tags(platform)),
    ]
