"""dlmarks' step times against hand-written loops, across runtimes, and against plain PyTorch."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pairs import Row, interleaved, paired

from dlmarks.catalog.study import Timing
from dlmarks.errors import DlmarksError
from dlmarks.estimates import Estimate, geometric_mean
from dlmarks.hardware.machine import Machine
from dlmarks.home import Home
from dlmarks.kinds.network.jobs import measuring_job
from dlmarks.kinds.network.tuning import Search, with_settings
from dlmarks.launching.jobs import model_job
from dlmarks.launching.worker_process import Answer, Worker, run_job
from dlmarks.planning.plan import Case
from dlmarks.planning.planner import make_plan
from dlmarks.planning.request import Request
from dlmarks.progress import Progress
from dlmarks.provisioning.provisioner import Provision, Provisioner
from dlmarks.provisioning.references import find_reference

_HERE = Path(__file__).parent
_TORCHVISION_NAMES = {"alexnet": "alexnet", "vgg-a": "vgg11", "resnet-50": "resnet50"}
_STEP_ALONE = Timing(warmup_s=1, step_s=4).model_copy(update={"forward_s": 0})
_CPU_BATCH, _SHORT_BATCH = 16, 4
_YNNPACK = "--xla_cpu_experimental_ynn_fusion_type="
# Each is tried in fp32 and in mixed bf16.
_WAYS: dict[str, list[dict[str, object]]] = {
    "pytorch": [{"layout": "NHWC"}, {"layout": "NCHW"}, {"layout": "NHWC", "compiles": True}],
    "tensorflow": [
        {"variables": {"TF_ENABLE_ONEDNN_OPTS": "1"}},
        {"variables": {"TF_ENABLE_ONEDNN_OPTS": "0"}},
        {"variables": {"XLA_FLAGS": _YNNPACK}, "compiles": True},
    ],
    "jax": [
        {},
        *({"variables": {"XLA_FLAGS": _YNNPACK + kinds}} for kinds in ("", "individual_dot")),
    ],
}


@dataclass(frozen=True)
class StepBench:
    request: Request
    machine: Machine
    home: Home
    progress: Progress
    rounds: int

    def by_hand(self) -> Iterator[Row]:
        """Each process alternates the two, since a process's luck is larger than 2%."""
        provision = self._provide(networks=("alexnet",))
        for case in provision.plan.cases:
            script = f"by_hand_{case.stack.framework}.py"
            # Short steps make many pairs, and show a fixed cost the more.
            short = case if case.device.is_gpu else replace(case, batch=_SHORT_BATCH)
            ratios = [self._run(provision, short, script)["ratio"] for _ in range(2 * self.rounds)]
            title = f"Step over a hand-written loop, {case.stack.family.title}"
            yield Row(title, Estimate.of_processes(ratios), 0.98, 1.02)

    def zoo(self) -> Iterator[Row]:
        provision = self._provide(networks=("torchvision:resnet18",))
        (case,) = provision.plan.cases
        short = case if case.device.is_gpu else replace(case, batch=_SHORT_BATCH)
        runs = (self._run(provision, short, "by_torch_benchmark.py") for _ in range(self.rounds))
        found = Estimate.of_processes([answer["ratio"] for answer in runs])
        yield Row(f"Step over torch.utils.benchmark, {case.network.name}", found, 0.97, 1.03)

    def runtimes(self) -> Iterator[Row]:
        sides, lacks = {}, {}
        for runtime in ("native", "docker", "apptainer"):
            try:
                at = self._provide(networks=("alexnet",), frameworks=("pytorch",), runtime=runtime)
                sides[runtime] = partial(self._ms, at, at.plan.cases[0])
            except DlmarksError as error:
                lacks[runtime] = error.seen
        times = interleaved(sides, 3 * self.rounds)
        for runtime in ("docker", "apptainer"):
            lack = lacks.get(runtime) or lacks.get("native")
            found = None if lack else paired(times[runtime], times["native"])
            yield Row(f"{runtime.title()} over native", found, highest=1.02, note=lack or "")

    def tuned(self) -> Iterator[Row]:
        ours = self._provide(networks=(*_TORCHVISION_NAMES,), frameworks=("pytorch",), tuned=True)
        # --python must have it already.
        added = () if self.request.python else ("torchvision",)
        theirs = self._provide(networks=(*_TORCHVISION_NAMES,), frameworks=("pytorch",), pip=added)
        ratios, notes = [], []
        for case in ours.plan.cases:
            with self.home.scratch() as cache:
                chosen = Search(case, partial(self._answer, ours, cache=cache)).run().chosen
                assert chosen, f"no settings of {case.describe()} verified"
                plain = replace(case, precision="fp32", mode="standard")
                model = _TORCHVISION_NAMES[case.network.name]
                sides = {
                    "plain": partial(self._ms, theirs, plain, "plain_pytorch.py", model=model),
                    "tuned": partial(self._ms, ours, with_settings(case, chosen), cache=cache),
                }
                times = interleaved(sides, self.rounds)
            ratios.append(paired(times["plain"], times["tuned"]))
            notes.append(f"{model} {ratios[-1].value:.2f} ({chosen.precision}, {chosen.mode})")
        title, mean = "Plain PyTorch over `--tuned`", geometric_mean(ratios)
        if ours.plan.devices[0].is_gpu:
            yield Row(f"{title}, GPU", mean, lowest=2, note="; ".join(notes))
        else:
            yield Row(f"{title}, CPU", mean, lowest=1.15, note="; ".join(notes))
            yield Row(f"{title}, GPU with tensor cores", None, lowest=2, note="needs a GPU")

    def fastest(self) -> Iterator[Row]:
        """Against the best of every way that is listed here to write the loop, on a CPU."""
        ours = self._provide(networks=("alexnet",), tuned=True)
        for case in ours.plan.cases:
            framework = case.stack.framework
            title = f"`--tuned` over the fastest hand-written loop, {case.stack.family.title}"
            if case.device.is_gpu:
                yield Row(title, None, highest=1.1, note="is measured on a CPU")
                continue
            with self.home.scratch() as cache:
                chosen = Search(case, partial(self._answer, ours, cache=cache)).run().chosen
                assert chosen, f"no settings of {case.describe()} verified"
                plain = replace(case, precision="fp32", mode="standard")
                by_hand = partial(self._ms, ours, plain, f"by_hand_{framework}.py", cache=cache)
                ways = [w | {"half": half} for w in _WAYS[framework] for half in (False, True)]
                best = min(ways, key=lambda way: by_hand(way=way))
                sides = {
                    "tuned": partial(self._ms, ours, with_settings(case, chosen), cache=cache),
                    "by hand": partial(by_hand, way=best),
                }
                times = interleaved(sides, 2 * self.rounds)
            ms = {side: statistics.median(values) for side, values in times.items()}
            note = f"{ms['tuned']:.0f} ms ({chosen}) over {ms['by hand']:.0f} ms ({best})"
            yield Row(title, paired(times["tuned"], times["by hand"]), highest=1.1, note=note)

    def _provide(self, **changes: object) -> Provision:
        plan = make_plan(replace(self.request, **changes), self.machine)
        if not ((on_gpu := plan.devices[0].is_gpu) or plan.request.batches):
            plan = make_plan(replace(plan.request, batches=(_CPU_BATCH,)), self.machine)
        return Provisioner(self.machine, self.home, self.progress, on_gpu).provide(plan)

    def _ms(self, provision: Provision, case: Case, script: str = "", **more: object) -> float:
        return statistics.median(self._run(provision, case, script, **more)["step"]["samples_ms"])

    def _run(self, provision: Provision, case: Case, script: str = "", **more: object) -> Answer:
        answer = self._answer(provision, case, script, **more)
        if answer["status"] != "verified":
            raise DlmarksError(f"{case.describe()} {script}: {answer['reason']}")
        return answer

    def _answer(
        self,
        provision: Provision,
        case: Case,
        script: str = "",
        cache: Path | None = None,
        **changes: object,
    ) -> Answer:
        """From the worker, or from one of in_image/ in its place."""
        worker = Worker.shipped()
        if script:
            files = {path.name: path.read_text() for path in _HERE.glob("in_image/*.py")}
            worker = Worker({**worker.files, **files, "__main__.py": files[script]})
        if case.model:
            job = model_job("measure", case, _STEP_ALONE, self.machine.cpu)
        else:
            reference = find_reference(case.graph, self.home)
            job = measuring_job(case, reference, _STEP_ALONE, self.machine.cpu) | changes
        place = (provision.store.runtime, provision.image_of(case), worker)
        answer = run_job(*place, job, timeout_s=3600, gpu_uuid=case.gpu_uuids, cache=cache).answer
        step = (
            f"{statistics.median(answer['step']['samples_ms']):.0f} ms" if "step" in answer else ""
        )
        told = (case.describe(), dict(case.options), script, changes, answer["status"], step)
        self.progress.notice("  " + " ".join(map(str, filter(None, told))))
        return answer
