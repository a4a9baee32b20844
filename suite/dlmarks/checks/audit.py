"""Proving with no GPU that an image holds code for one. That the code is right, it cannot."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from dlmarks import json_keys
from dlmarks.catalog.lookup import shipped_gpus
from dlmarks.catalog.stack import Stack
from dlmarks.catalog.versions import version_key
from dlmarks.checks.gpu_code import architecture_number, coverage
from dlmarks.errors import DlmarksError
from dlmarks.files import json_sha256, write_atomically
from dlmarks.hardware.cpu import Cpu
from dlmarks.launching.worker_process import Worker, run_job
from dlmarks.planning.devices import Device
from dlmarks.planning.document import text_table
from dlmarks.provisioning.provisioner import Provision
from dlmarks.runtimes.runtime import Image, Runtime
from dlmarks.worker.nvidia.libraries import LoadingJob
from dlmarks.worker.tasks.inventory import InventoryJob

FORMAT_VERSION = 1
AUDIT_FIX = (
    "let dlmarks choose the stack with --framework. In your own stack for a GPU before Turing, "
    "keep to CUDA 12 or 11 and pin nvidia-cudnn-cu12==9.10.2.21 or earlier."
)
_LOADING_FIX = (
    "in your own stack, add the package that has the library; a shipped one can be built afresh "
    "after `dlmarks clean images`"
)
_IMPORTING_FIX = "the framework did not start; a login node may limit your memory or threads"
_TIMEOUT_S = 1800

# Not libcudnn_engines or libcublasLt: they keep stray code for GPUs that the rest has dropped.
_NVIDIA_FILES = {
    # Until version 8, cuDNN was one file.
    "cuDNN": ["libcudnn_ops*.so*", "libcudnn_cnn*.so*", "libcudnn_adv*.so*", "libcudnn.so.7*"],
    "cuBLAS": ["libcublas.so*"],
}
# NVIDIA's own wheels, PyTorch's older all-in-one ones, and conda's packages.
_NVIDIA_FOLDERS = ("nvidia/*/lib", "torch/lib", "../..")


@dataclass(frozen=True)
class Finding:
    part: str
    file: str | None
    ok: bool
    text: str
    fix: str | None = None


@dataclass(frozen=True)
class Audit:
    stack: str
    capability: str
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return all(finding.ok for finding in self.findings)

    @property
    def headline(self) -> str:
        lacking = dict.fromkeys(finding.part for finding in self.findings if not finding.ok)
        verdict = "passes" if self.ok else f"FAILS, in {' and '.join(lacking)}"
        return f"{self.stack} for sm_{architecture_number(self.capability)}: {verdict}"

    @property
    def fix(self) -> str:
        return next((f.fix for f in self.findings if not f.ok), None) or AUDIT_FIX

    def text(self) -> str:
        rows = [["ok" if f.ok else "FAIL", f.part, f.file, f.text] for f in self.findings]
        return f"{self.headline}\n{text_table(rows, ['', 'part', 'file', 'holds'])}"


def audits_document(audits: Sequence[Audit]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "audits": list(map(json_keys.of_audit, audits))}


def fixes_text(audits: Sequence[Audit]) -> str:
    return "\n".join(dict.fromkeys(f"Fix: {audit.fix}" for audit in audits if not audit.ok))


def claimed_capabilities(stack: Stack) -> list[str]:
    """Those of the catalogue's GPUs that the stack's file says it serves."""
    return sorted(
        {g.capability for g in shipped_gpus() if stack.serves(g.capability)}, key=version_key
    )


def audit_images(provision: Provision, cpu: Cpu, devices: Sequence[Device] = ()) -> Iterator[Audit]:
    """For `devices`; else for those that each stack is planned for; else for all that it claims."""
    for name, image in provision.images.items():
        planned = (case.device for case in provision.plan.cases if case.stack.name == name)
        wanted = dict.fromkeys(d.capability for d in devices or planned if d.capability)
        capabilities = list(wanted) or claimed_capabilities(image.stack)
        if capabilities:
            inventory = _inventory(provision.store.runtime, image, cpu)
            yield from (judge(image.stack, inventory, capability) for capability in capabilities)


def audit_built(provision: Provision, cpu: Cpu) -> Iterator[Audit]:
    """Only what dlmarks has built. Others may keep their libraries where an audit does not look."""
    built = {name: image for name, image in provision.images.items() if image.stack.is_locked}
    return audit_images(replace(provision, images=built), cpu)


def require_audited(provision: Provision, cpu: Cpu) -> None:
    """Before images go where a fault in them would be slow to find."""
    for audit in audit_built(provision, cpu):
        if first := next((finding for finding in audit.findings if not finding.ok), None):
            raise DlmarksError(audit.headline, cause=first.text, fix=audit.fix)


def judge(stack: Stack, inventory: dict[str, Any], capability: str) -> Audit:
    findings = [
        finding
        for part, libraries in inventory["libraries"].items()
        for finding in _judge_part(part, libraries, capability, part == stack.framework)
    ]
    own = stack.gpu.needs_ptxas if stack.gpu else None
    if stack.family.needs_ptxas if own is None else own:
        findings.append(_judge_compiler(inventory["ptxas"], capability))
    if loading := inventory.get("loading"):
        findings.append(Finding("loading", None, **loading))
    return Audit(stack.name, capability, tuple(findings))


def _judge_part(
    part: str, libraries: dict[str, dict[str, int]], capability: str, is_framework: bool
) -> Iterator[Finding]:
    """Each file on its own: it proves nothing that some other file has the code."""
    with_code = {file: bundles for file, bundles in libraries.items() if bundles}
    if not with_code:
        yield Finding(part, None, False, "no library with GPU code was found")
    for file, bundles in with_code.items():
        # PTX with no cubin beside it is left from linking, unless the library has nothing else.
        compiled = {targets: count for targets, count in bundles.items() if "sm_" in targets}
        found = coverage(compiled or bundles, capability)
        usable = found.native + found.ptx
        # NVIDIA's libraries have many kernels for one architecture alone; a framework has few.
        ok = 2 * usable > found.bundles if is_framework else usable > 0
        text = f"code in {found.native} of {found.bundles} kernel bundles"
        text += f", and PTX for the driver to compile in {found.ptx}" if found.ptx else ""
        text += "" if ok else f"; it is built for {' '.join(found.architectures)}"
        yield Finding(part, file, ok, text)


def _judge_compiler(targets: list[int] | None, capability: str) -> Finding:
    if not targets:
        return Finding("compiler", "ptxas", False, "it is missing or does not start")
    span = f"targets from sm_{targets[0]} to sm_{targets[-1]}"
    return Finding("compiler", "ptxas", architecture_number(capability) >= targets[0], span)


def files_to_audit(stack: Stack) -> dict[str, list[str]]:
    """Patterns for each part."""
    own = stack.gpu.libraries if stack.gpu else None
    files = stack.family.gpu_libraries if own is None else own
    # A framework that compiles all its kernels as it runs has no such files.
    parts = {stack.framework: list(files)} if files else {}
    if stack.gpu and stack.gpu.static:
        return parts
    return parts | {
        part: [f"{folder}/{name}" for folder in _NVIDIA_FOLDERS for name in names]
        for part, names in _NVIDIA_FILES.items()
    }


def libraries_job(image: Image, cpu: Cpu) -> LoadingJob:
    """A rehearsal that ends once NVIDIA's libraries are loaded."""
    stack = image.stack
    names = () if stack.retired else stack.family.nvidia_libraries
    return {
        "task": "rehearse",
        "module": stack.family.module,
        "libraries": {n: [f"{folder}/lib{n}.so.*" for folder in _NVIDIA_FOLDERS] for n in names},
        # Somebody else's build may have them linked in.
        "needs_all_libraries": stack.is_locked,
        "threads": 1,
        "cpus": cpu.allowed,
    }


def _loading(runtime: Runtime, image: Image, job: LoadingJob) -> dict[str, Any]:
    outcome = run_job(runtime, image, Worker.shipped(), job, timeout_s=_TIMEOUT_S)
    answer = outcome.answer
    if answer["status"] != "verified":
        log = runtime.home.log(f"audit-{image.stack.name}")
        log.write_text(outcome.output.text(), encoding="utf-8")
        is_imported = answer.get("phase", "").startswith(("loading", "looking"))
        advice = answer.get("fix") or (_LOADING_FIX if is_imported else _IMPORTING_FIX)
        return {"ok": False, "text": answer["reason"], "fix": f"{advice}. The log is {log}"}
    return {"ok": True, "text": f"{len(answer['loaded'])} of NVIDIA's libraries that load"}


def _inventory(runtime: Runtime, image: Image, cpu: Cpu) -> dict[str, Any]:
    """Kept for each image, so that a build with nothing to do stays quick."""
    worker, patterns = Worker.shipped(), files_to_audit(image.stack)
    loading = libraries_job(image, cpu)
    key = json_sha256([image.id, worker.hash, patterns, loading["libraries"]])
    kept = runtime.home.folder("audits") / f"{key}.json"
    with suppress(OSError, ValueError):
        return dict(json.loads(kept.read_bytes()))
    job = InventoryJob(task="inventory", patterns=patterns, threads=1, cpus=cpu.allowed)
    with runtime.progress.task(f"Reading the GPU code in {image.stack.name}"):
        outcome = run_job(runtime, image, worker, job, timeout_s=_TIMEOUT_S)
    if "inventory" not in outcome.answer:
        raise outcome.output.failure(
            f"cannot audit {image.stack.name}: {outcome.answer['reason']}",
            runtime.home.log(f"audit-{image.stack.name}"),
        )
    inventory = dict(outcome.answer["inventory"])
    if image.stack.is_locked and loading["libraries"]:
        inventory["loading"] = _loading(runtime, image, loading)
    # An environment named with --python may change at any time, and a failure may be an accident.
    if image.id and inventory.get("loading", {}).get("ok", True):
        write_atomically(kept, json.dumps(inventory))
    return inventory
