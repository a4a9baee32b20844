"""The collectives between pairs of nodes."""

from collections.abc import Iterator, Mapping, Sequence

from dlmarks.health.judging import measures
from dlmarks.health.judging.blame import Ends, Rate, blamed, by_end, rates_by_end, wrong_by_end
from dlmarks.health.judging.observations import (
    Limit,
    Node,
    Observation,
    Subject,
    ending_of,
    is_disturbed,
)
from dlmarks.results.health import PairRecord

# Unconfirmed, and so cautious. One stream of TCP cannot be relied on to fill a faster link.
_SHARE_OF_A_PORT, _SHARE_FOR_SOCKETS, _MOST_FOR_SOCKETS_MBIT = 0.2, 0.05, 10_000
_SOCKETS = "Socket"


def of_pairs(
    pairs: Sequence[PairRecord],
    silent: Sequence[tuple[Ends, str]],
    nodes: Mapping[str, Node],
    subjects: Mapping[str, Subject],
) -> Iterator[Observation]:
    done = [pair for pair in pairs if pair.collectives.status == "done"]
    yield from _endings(pairs, silent, subjects)
    yield from wrong_by_end(
        measures.NODE_PAIR_WRONG,
        [
            (pair.hosts, wrong)
            for pair in pairs
            if (wrong := sum(rank.wrong for rank in pair.collectives.ranks))
            or pair.collectives.status == "done"
        ],
        subjects,
    )
    yield from rates_by_end(measures.NODE_PAIR, [_rate(pair, nodes) for pair in done], subjects)
    for host, own in by_end(done, lambda pair: pair.hosts).items():
        yield _transport(subjects[host], own, nodes.get(host))


def _endings(
    pairs: Sequence[PairRecord], silent: Sequence[tuple[Ends, str]], subjects: Mapping[str, Subject]
) -> Iterator[Observation]:
    ran = [pair for pair in pairs if pair.collectives.status != "unrun"]
    suspects = blamed((pair.hosts, pair.collectives.status == "failed") for pair in ran)
    guilty: dict[str, str] = {}
    for pair in (pair for pair in ran if pair.collectives.status == "failed"):
        behind = {rank.host for rank in pair.collectives.ranks if rank.has_stopped}
        for host in behind if len(behind) == 1 else suspects.intersection(pair.hosts):
            guilty[host] = f"with {_other(pair.hosts, host)}, {ending_of(pair.collectives)}"
    endings: list[tuple[Ends, str | None]] = [
        (p.hosts, None if p.collectives.status == "done" else ending_of(p.collectives))
        for p in pairs
    ]
    for host, own in by_end([*endings, *silent], lambda ending: ending[0]).items():
        if host in guilty:
            yield subjects[host].gets(measures.NODE_PAIR_ENDS, "FAIL", guilty[host])
        elif all(why is not None for _, why in own):
            why = "; ".join(f"with {_other(ends, host)}, {why}" for ends, why in own)
            yield subjects[host].gets(measures.NODE_PAIR_ENDS, "NOT RUN", why)


def _other(ends: Ends, host: str) -> str:
    return ends[ends[0] == host]


def _fastest_port(node: Node | None) -> float:
    ports = node.record.ports if node else ()
    return max((port.gbit_per_s or 0 for port in ports if port.is_active), default=0)


def _rate(pair: PairRecord, nodes: Mapping[str, Node]) -> Rate:
    found, floor = pair.collectives, None
    first = found.ranks[0]
    port = min(_fastest_port(nodes.get(host)) for host in pair.hosts)
    if port and first.network not in (None, _SOCKETS):
        source = f"{_SHARE_OF_A_PORT:.0%} of a port's {port:g} Gb/s"
        floor = Limit(_SHARE_OF_A_PORT * port / 8, source)
    elif speeds := [rank.link_mbit for rank in found.ranks if rank.link_mbit]:
        mbit = min(*speeds, _MOST_FOR_SOCKETS_MBIT)
        source = f"{_SHARE_FOR_SOCKETS:.0%} of {mbit / 1e3:g} Gb/s, which the interface can carry"
        floor = Limit(_SHARE_FOR_SOCKETS * mbit / 8e3, source)
    *_, last = (timing for timing in found.timings if timing.collective == "all-reduce")
    busy = is_disturbed(found) and first.network is None
    note = f"bus bandwidth at {last.bytes / 2**20:.0f} MiB"
    return Rate(pair.hosts, last.bus_gb_per_s, floor, f"in {len(found.ranks)} ranks", note, busy)


def _transport(subject: Subject, pairs: Sequence[PairRecord], node: Node | None) -> Observation:
    ranks = [rank for pair in pairs for rank in pair.collectives.ranks if rank.host == subject.host]
    words = "; ".join(dict.fromkeys(r.transport or r.network or "unknown" for r in ranks))
    # Gloo has nothing but sockets to fall back from.
    if not (subject.is_gpu and _fastest_port(node)):
        return subject.has(measures.TRANSPORT, None, note=words)
    if any(rank.network == _SOCKETS for rank in ranks):
        why = f"NCCL fell back to sockets, though the node has InfiniBand: {words}"
        return subject.gets(measures.TRANSPORT, "FAIL", why)
    if not all(rank.network for rank in ranks):
        return subject.gets(measures.TRANSPORT, "NOT RUN", "NCCL's log does not name its network")
    return subject.gets(measures.TRANSPORT, "PASS", words)
