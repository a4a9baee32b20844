"""Tuned prefill and decoding beside Hugging Face's transformers and llama.cpp's llama-bench."""

import json
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from pairs import Row, interleaved, paired
from step_ratios import StepBench

from dlmarks.kinds.network.tuning import Search, with_settings
from dlmarks.planning.plan import Case

_LENGTH = 512
# On most CPUs, a prefill in bf16 would only compare emulations of it.
_STEPS = {"fp32": ("decode", "prefill"), "bf16": ("decode",)}
# llama-bench's cache grows as it decodes, and ends at the length of ours.
_DECODED = 32
_LEAD_IN_DECODING = 1.3


class LanguageBench(StepBench):
    def peers(self) -> Iterator[Row]:
        what = {"networks": ("smollm2-135m",), "frameworks": ("pytorch",), "batches": (1,)}
        added = () if self.request.python else ("transformers", "gguf")
        for precision, steps in _STEPS.items():
            sweeps = {"precision": (precision,), "step": steps, "sequence": (_LENGTH,)}
            what |= {"sweeps": sweeps, "tuned": True}
            ours, theirs = self._provide(**what), self._provide(**what, pip=added)
            for case, plain in zip(ours.plan.cases, theirs.plan.cases, strict=True):
                plain = replace(plain, mode="standard")
                with self.home.scratch() as cache:
                    chosen = Search(case, partial(self._answer, ours, cache=cache)).run().chosen
                    assert chosen, f"no settings of {case.describe()} verified"
                    sides = {
                        "ours": partial(self._ms, ours, with_settings(case, chosen), cache=cache),
                        "transformers": partial(self._ms, theirs, plain, "by_transformers.py"),
                    }
                    if shutil.which("llama-bench"):
                        self._run(theirs, plain, "as_gguf.py", cache=cache)
                        sides["llama.cpp"] = partial(self._llama_bench_ms, plain, cache)
                    times = interleaved(sides, self.rounds)
                yield from _rows(case, chosen.mode, times)

    def _llama_bench_ms(self, case: Case, folder: Path) -> float:
        """The better of its two kinds of attention. Its cache stays in fp16, having no fp32."""
        decodes = case.step == "decode"
        counts = (0, _DECODED, _LENGTH - _DECODED) if decodes else (_LENGTH, 0, 0)
        options = {
            "--model": folder / f"{case.precision}.gguf",
            "--threads": case.threads or self.machine.cpu.default_threads,
            **dict(zip(("--n-prompt", "--n-gen", "--n-depth"), counts, strict=True)),
            "--flash-attn": "0,1",
            "--repetitions": 3,
            "--output": "json",
        }
        command = ["llama-bench", *(str(word) for pair in options.items() for word in pair)]
        tests = json.loads(subprocess.check_output(command))
        best_ns = min(statistics.median(test["samples_ns"]) for test in tests)
        return best_ns / 1e6 / (_DECODED if decodes else 1)


def _rows(case: Case, mode: str, times: dict[str, list[float]]) -> Iterator[Row]:
    def rate(side: str) -> str:
        return f"{1e3 * (case.facts.tokens or 1) / statistics.median(times[side]):.3g}"

    for peer in ("transformers", "llama.cpp"):
        title = f"Tokens a second over {peer}, {case.step} in {case.precision}"
        target = _LEAD_IN_DECODING if (peer, case.step) == ("transformers", "decode") else 1
        if peer in times:
            note = f"{rate('ours')} ({mode}) over {rate(peer)}"
            yield Row(title, paired(times[peer], times["ours"]), lowest=target, note=note)
        else:
            yield Row(title, None, lowest=target, note="llama-bench is not on the PATH")
