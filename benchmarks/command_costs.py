"""What whole dlmarks commands cost, beyond the frameworks' own work."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pairs import Row, interleaved, paired

from dlmarks.catalog.framework import DEFAULT_FRAMEWORKS, framework_named
from dlmarks.estimates import Estimate
from dlmarks.results.records import Record, Samples

# Runs dlmarks, and ends by printing the peak memory of that process alone.
_WATCHED = """
import resource, sys
from dlmarks.cli.main import invoke
status = invoke(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
sys.exit(status)
"""
_IMPORT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


@dataclass(frozen=True)
class Run:
    wall_s: float
    records: list[Record]

    def steps_s(self, *, with_compiling: bool) -> float:
        """All the steps and forward passes that its processes took, the verified ones included."""
        seconds = sum(_seconds_of(r.step) + _seconds_of(r.forward) for r in self.records)
        if with_compiling:
            firsts = (r.first_step_ms - statistics.median(r.step.samples_ms) for r in self.records)
            seconds += sum(firsts) / 1e3
        return seconds

    @property
    def percent_in_steps(self) -> float:
        return 100 * self.steps_s(with_compiling=False) / self.wall_s


def _seconds_of(samples: Samples) -> float:
    untimed_ms = (samples.warmup_steps + 1) * statistics.median(samples.samples_ms)
    return (untimed_ms + samples.steps_per_block * sum(samples.samples_ms)) / 1e3


@dataclass
class CommandBench:
    # The options that choose the device and the runtime.
    select: Sequence[str]
    on_gpu: bool
    rounds: int
    # A new folder for the full-size run.
    keep: Path | None = None
    peaks_mb: dict[str, float] = field(default_factory=dict)

    def full_size(self) -> Iterator[Row]:
        title = "Whole `deepmarks` study on an H100"
        if self.on_gpu:
            minutes = self._run("deepmarks", "--no-cpu-baseline", keep=self.keep).wall_s / 60
            yield Row(title.replace("an H100", "this GPU"), Estimate(minutes), None, 10, " min")
            return
        run = self._run("deepmarks", "--repeats=1", keep=self.keep)
        by_network: dict[str, list[Record]] = defaultdict(list)
        for record in run.records:
            by_network[record.key.network].append(record)
        note = ", ".join(
            f"{network} {Run(sum(r.wall_s for r in records), records).percent_in_steps:.0f}%"
            for network, records in sorted(by_network.items())
        )
        measure, note = "Share of a full-size run spent in steps", f"{run.wall_s:.0f} s; {note}"
        yield Row(measure, Estimate(run.percent_in_steps), lowest=80, unit="%", note=note)
        yield Row(title, None, highest=10, unit=" min", note="needs a GPU")

    def quick(self) -> Iterator[Row]:
        runs: list[Run] = []

        def run() -> float:
            runs.append(self._run("deepmarks", "--quick", "--no-cpu-baseline"))
            return runs[-1].wall_s

        def imports() -> float:
            return statistics.fmean(map(self._import_s, DEFAULT_FRAMEWORKS))

        times = interleaved({"run": run, "imports": imports}, self.rounds)
        bare = [
            len(run.records) * import_s + run.steps_s(with_compiling=True)
            for run, import_s in zip(runs, times["imports"], strict=True)
        ]
        note = f"{statistics.median(times['run']):.0f} s over {statistics.median(bare):.0f} s"
        title = "`--quick` over its imports and steps"
        yield Row(title, paired(times["run"], bare), highest=1.25, note=note)

    def commands(self) -> Iterator[Row]:
        targets = {"build": 2, "plan": 1, "--help": 0.3}
        sides = {name: partial(self._seconds, name) for name in targets}
        self._seconds("build")
        for name, times in interleaved(sides, 4 * self.rounds).items():
            title = "`build` with nothing to do" if name == "build" else f"`{name}`"
            yield Row(title, Estimate.of_processes(times), highest=targets[name], unit=" s")

    def memory(self) -> Iterator[Row]:
        """Of the runs above, and of one with the largest references and the most figures."""
        self._run("dlbench", "--quick", "--framework=pytorch", "--batch=4", "--no-cpu-baseline")
        note = ", ".join(f"`{study}` {peak:.0f}" for study, peak in self.peaks_mb.items())
        peak = Estimate(max(self.peaks_mb.values()))
        yield Row("Driver's peak memory", peak, highest=500, unit=" MB", note=note)

    def _seconds(self, command: str) -> float:
        started = time.perf_counter()
        _python("-m", "dlmarks", command, *(self.select if command != "--help" else ()))
        return time.perf_counter() - started

    def _import_s(self, framework: str) -> float:
        program = _IMPORT.format(framework_named(framework).module)
        command = ("exec", *self.select, "--framework", framework, "--", "python", "-c", program)
        return float(_python("-m", "dlmarks", *command))

    def _run(self, study: str, *options: str, keep: Path | None = None) -> Run:
        with tempfile.TemporaryDirectory() as temporary:
            folder = str(keep or temporary)
            started = time.perf_counter()
            words = ("run", *self.select, "--study", study, *options, "--out", folder)
            peak_mb = int(_python("-c", _WATCHED, *words)) * 1024 / 1e6
            wall_s = time.perf_counter() - started
            paths = Path(folder).glob("cases/*/*.json")
            records = [Record(**json.loads(path.read_bytes())) for path in paths]
        self.peaks_mb[study] = max(peak_mb, self.peaks_mb.get(study, 0))
        return Run(wall_s, records)


def _python(*arguments: str) -> str:
    """The last line that it prints."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout.splitlines()[-1]
