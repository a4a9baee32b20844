"""The GPU code inside a shared library, read with no GPU and none of NVIDIA's tools."""

import mmap
import struct
from collections import Counter
from pathlib import Path
from typing import Dict, Iterator, List, Optional

# Magic, version 1 and a header of 16 bytes; the length of the entries follows.
_BUNDLE = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_BUNDLE_HEADER = struct.Struct("<8xQ")
# Kind, header size, payload size, the code's minor and major version, architecture, flags.
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_PTX, _CUBIN = 1, 2
_ONLY_THIS_ARCHITECTURE, _ONLY_THIS_FAMILY = 1 << 20, 1 << 21


def bundles_in(path: Path) -> Dict[str, int]:
    """How many kernel bundles hold each set of targets, such as "compute_90/8.5 sm_80 sm_90a"."""
    # TensorFlow keeps generated kernels among its other data, so the whole file is searched.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return dict(Counter(" ".join(sorted(set(found))) for found in _bundles(data)))


def _bundles(data: mmap.mmap) -> Iterator[List[str]]:
    start = data.find(_BUNDLE, 0)
    while 0 <= start <= len(data) - _BUNDLE_HEADER.size:
        first = start + _BUNDLE_HEADER.size
        end = first + _BUNDLE_HEADER.unpack_from(data, start)[0]
        targets = _targets(data, first, end) if end <= len(data) else None
        if targets:
            yield targets
        start = data.find(_BUNDLE, end if targets else start + 1)


def _targets(data: mmap.mmap, position: int, end: int) -> Optional[List[str]]:
    """None where the entries do not add up, as when the magic number is mere chance."""
    targets = []
    while position + _ENTRY.size <= end:
        kind, header, payload, minor, major, number, flags = _ENTRY.unpack_from(data, position)
        if header < _ENTRY.size:
            return None
        name = str(number)
        if flags & (_ONLY_THIS_ARCHITECTURE | _ONLY_THIS_FAMILY):
            name += "a" if flags & _ONLY_THIS_ARCHITECTURE else "f"
        if kind == _CUBIN:
            targets.append("sm_" + name)
        elif kind == _PTX:
            targets.append(f"compute_{name}/{major}.{minor}")
        position += header + payload
    return targets if position == end else None
