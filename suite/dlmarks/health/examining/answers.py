"""From the workers' answers and the sensors' readings to what is stored of a load."""

import statistics
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from dlmarks.hardware.sensors import Reading
from dlmarks.launching.gpu_watch import Watch
from dlmarks.launching.telemetry import throttle_shares
from dlmarks.launching.worker_process import Answer
from dlmarks.report.cells.conditions import HARMFUL_THROTTLING
from dlmarks.results.health import (
    Burn,
    Collectives,
    Copy,
    Curve,
    Links,
    Memory,
    Pcie,
    Rank,
    RankPair,
    Timing,
    Training,
)
from dlmarks.worker.messages import Json

_POINTS = 120


def _ending(answer: Answer, has_begun: bool) -> dict[str, Any]:
    """Too little memory, or a framework that does not start, is no fault of the hardware."""
    if answer["status"] == "verified":
        return {"log": answer.get("log")}
    is_fault = has_begun and answer["status"] not in ("out-of-memory", "unsupported")
    # That option is another command's.
    reason = (answer["reason"] or "").removesuffix("; --timeout allows more")
    return {
        "status": "failed" if is_fault else "unrun",
        "reason": "; ".join(filter(None, [reason, answer.get("cause")])),
        "fix": answer.get("fix"),
        "log": answer.get("log"),
    }


def burn_of(answer: Answer, watch: Watch) -> Burn:
    found = dict(answer.get("health", {}))
    start = found.pop("started", 0)
    length = found["tflops"][-1][0] if found.get("tflops") else 0
    readings = [reading for reading in watch.readings if 0 <= reading.time - start <= length]

    def curve(value_of: Callable[[Reading], float | None]) -> Curve:
        known = [(r.time - start, value) for r in readings if (value := value_of(r)) is not None]
        spans = groupby(known, lambda point: int(_POINTS * point[0] / length))
        means = (map(statistics.fmean, zip(*points, strict=True)) for _, points in spans)
        return [(round(seconds, 2), round(value, 2)) for seconds, value in means]

    return Burn(
        **found,
        **_ending(answer, bool(found)),
        temperature_c=curve(lambda reading: reading.temperature_c),
        power_w=curve(lambda reading: reading.power_w),
        clock_mhz=curve(lambda reading: reading.sm_clock_mhz),
        slowdown=curve(_is_slowed),
        throttle=throttle_shares(readings),
        max_clock_mhz=watch.limits.max_sm_clock_mhz,
        power_limit_w=watch.limits.power_limit_w,
        stock_power_limit_w=watch.limits.default_power_limit_w,
    )


def _is_slowed(reading: Reading) -> bool | None:
    return None if reading.throttle is None else not reading.throttle.isdisjoint(HARMFUL_THROTTLING)


def link_under_load(answer: Answer, watch: Watch, earlier: Pcie | None) -> Pcie | None:
    """An idle link slows down to save power, so the best that was seen is the one under load."""
    if answer["status"] != "verified" or not watch.readings:
        return earlier
    seen = [(r.pcie_generation, r.pcie_width) for r in watch.readings]
    seen += [(earlier.generation, earlier.width)] if earlier else []
    generation, width = (max(filter(None, each), default=None) for each in zip(*seen, strict=True))
    return Pcie(generation=generation, width=width)


def memory_of(answer: Answer) -> Memory:
    return Memory(**answer.get("health", {}), **_ending(answer, "health" in answer))


def training_of(answer: Answer, network: str, batch: int) -> Training:
    step = answer.get("step")
    return Training(
        **_ending(answer, answer.get("phase") in ("verifying", "timing")),
        network=network,
        samples_per_s=1e3 * batch / statistics.median(step["samples_ms"]) if step else None,
        other_load=step.get("other_load") if step else None,  # type: ignore[arg-type]
    )


def links_of(answer: Answer, names: Sequence[str]) -> Links:
    found = answer.get("health", {})
    name_of: dict[int | None, str] = dict(enumerate(names))
    return Links(
        **_ending(answer, bool(found)),
        devices=list(names),
        copies=[
            Copy(**copy | {end: name_of.get(copy[end]) for end in ("source", "target")})
            for copy in found.get("copies", ())
        ],
        stopped_at=[names[end] for end in found.get("current", ()) if end is not None],
    )


def collectives_of(answer: Answer, places: Sequence[tuple[str, str]]) -> Collectives:
    """`places` has each rank's host and device."""
    answers = [answer.get("by_rank", {}).get(str(rank), {}) for rank in range(len(places))]
    found: list[Json] = [own.get("health", {}) for own in answers]
    stopped = _stopped(answers) if answer["status"] != "verified" and all(found) else []
    ranks = [
        Rank(
            host=host,
            device=device,
            wrong=sum(part["wrong"] for key in ("timings", "pairs") for part in own.get(key, ())),
            has_stopped=number in stopped,
            **{key: own.get(key) for key in ("transport", "network", "link_mbit")},
        )
        for number, ((host, device), own) in enumerate(zip(places, found, strict=True))
    ]
    pairs: dict[tuple[int, ...], list[Json]] = {}
    for pair in (pair for own in found for pair in own.get("pairs", ())):
        pairs.setdefault(tuple(pair["ranks"]), []).append(pair)
    timings = found[0].get("timings", [])
    loads = filter(None, (t["other_load"] for own in found for t in own.get("timings", ())))
    hang = next((own["reason"] for own in answers if own.get("has_hung")), None)
    return Collectives(
        **_ending(answer | {"reason": f"it hung: {hang}"} if hang else answer, all(found)),
        other_load=max(loads, key=lambda load: load["cpu_s"], default=None),
        ranks=ranks,
        timings=[Timing(**{key: t[key] for key in Timing.model_fields}) for t in timings],
        pairs=[
            RankPair(
                devices=(places[first][1], places[second][1]),
                bus_gb_per_s=ends[0]["bus_gb_per_s"],
                wrong=sum(end["wrong"] for end in ends),
            )
            for (first, second), ends in pairs.items()
        ],
    )


def _stopped(answers: Sequence[Json]) -> list[int]:
    """The ranks that brought the others to a halt; all that had not ended, if none stands out."""
    unfinished = {n: own for n, own in enumerate(answers) if own.get("status") != "verified"}
    longest = max((own["health"]["stalled_s"] for own in unfinished.values()), default=0)
    earliest = min((own["health"]["position"] for own in unfinished.values()), default=None)
    signs: tuple[Callable[[Json], Any], ...] = (
        lambda own: own.get("has_died"),
        lambda own: "status" in own and not (own.get("has_hung") or own.get("lost_a_peer")),
        # Even its watchdog has stopped.
        lambda own: "status" not in own and own["health"]["stalled_s"] < longest / 2,
        lambda own: own["health"]["position"] == earliest,
    )
    found = ([rank for rank, own in unfinished.items() if sign(own)] for sign in signs)
    return next(filter(None, found), [])
