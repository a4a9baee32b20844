"""From a run folder's files to cells."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path

from dlmarks.catalog.decoder_costs import width_of
from dlmarks.catalog.model import names_a_model
from dlmarks.catalog.versions import versions_in
from dlmarks.estimates import Estimate
from dlmarks.progress import count_of
from dlmarks.report.cells.cell import Cell, Setting, Software, Source, Workload
from dlmarks.report.cells.conditions import (
    fall_from_burst,
    faults_of,
    flags_of,
    notes_on,
    readings_of,
    unused_tf32,
)
from dlmarks.report.cells.extras import (
    communication_share,
    extras_of,
    metrics_of,
    settings_of,
    timeline_of,
)
from dlmarks.report.cells.pace import pace_of
from dlmarks.report.cells.real_data import (
    learning_metrics,
    learnings_of,
    real_data_of,
    whole_seconds,
)
from dlmarks.report.sources.identity import identify_networks
from dlmarks.results.records import (
    TIMED,
    CaseKey,
    Manifest,
    NetworkInfo,
    PlannedCase,
    Record,
    Samples,
)
from dlmarks.results.run_folder import CaseHistory, RunFolder

_SETTING_FIELDS = set(CaseKey.model_fields) & {field.name for field in fields(Setting)}


def load_run(path: Path, unpacked: Path | None = None) -> Source:
    """A run in an archive is read from where it is `unpacked`, and still named by its `path`."""
    folder, named = RunFolder(unpacked or path), RunFolder(path)
    manifest = folder.read_manifest()
    titles = {network.name: network.title for network in manifest.networks}
    source = Source(str(path), titles=titles, manifest=manifest)
    cards: dict[str, set[str | None]] = defaultdict(set)
    for case in manifest.cases:
        records = add_case(source, case, folder.history(case.key), manifest, named)
        cards[case.key.device] |= {record.provenance.gpu_uuid for record in records}
    source.warnings += [
        f"The {device} cells of {path} were measured on {len(found)} different cards."
        for device, found in cards.items()
        if len(found) > 1
    ]
    complete(source, manifest, folder.path)
    return source


def add_case(
    source: Source, case: PlannedCase, history: CaseHistory, manifest: Manifest, folder: RunFolder
) -> list[Record]:
    records = [history.latest[process] for process in sorted(history.latest)]
    source.warnings += history.damaged
    source.warnings += [text for text in unused_tf32(records) if text not in source.warnings]
    source.notes = list(dict.fromkeys([*source.notes, *notes_on(records)]))
    if records:
        source.cells.append(_cell(case, records, manifest, folder))
    else:
        source.not_run.append(case.key)
    return records


def complete(source: Source, manifest: Manifest, run: Path) -> None:
    """Once all its cases are added."""
    identify_networks(source, manifest, run)
    locked = {stack.name: stack.version for stack in manifest.stacks if stack.version}
    source.warnings += [
        f"{software.stack} in {source.name} loaded {software.title}, not its own {version}."
        for software in dict.fromkeys(cell.software for cell in source.cells)
        if (version := locked.get(software.stack or "")) not in (None, software.version)
    ]
    if wide := [cell.ms.factor or 1 for cell in source.cells if cell.ms and cell.misses_target]:
        source.warnings.append(
            f"Wider than the target of ±{manifest.method['target_percent']:g}%: "
            f"{count_of(len(wide), 'cell')} of {source.name}, at up to ±{max(wide) - 1:.1%}. "
            "A larger --budget allows more processes; a quieter machine needs fewer."
        )
    if short := sum(cell.is_unfinished for cell in source.cells):
        source.warnings.append(
            f"Unfinished: {count_of(short, 'cell')} of {source.name} with fewer than the "
            f"{manifest.processes} processes planned."
        )
    source.warnings += [
        f"{skipped.framework} was skipped on {skipped.device}: {skipped.reason}"
        for skipped in manifest.skipped
    ]


def _cell(
    case: PlannedCase, records: Sequence[Record], manifest: Manifest, folder: RunFolder
) -> Cell:
    key = case.key
    # One bad process spoils the cell: a time is not published from the lucky ones alone.
    decisive = max(records, key=lambda r: (r.status not in TIMED, r.status != "verified"))
    timed = records if decisive.status in TIMED else []
    stack = next(stack for stack in manifest.stacks if stack.name == key.stack)
    network = next(network for network in manifest.networks if network.name == key.network)
    network = network.model_copy(
        update={
            "macs": case.macs or network.macs or decisive.macs,
            "tokens": case.tokens or network.tokens or decisive.tokens,
        }
    )
    checks = [record.verification for record in records if record.verification]
    first_steps = [record.first_step_ms for record in timed if record.first_step_ms]
    samples = [record.step for record in timed if record.step]
    is_sustained = bool(manifest.method.get("sustain_s")) and key.traits.is_averaged
    extras = extras_of(case, network, samples, is_sustained)
    has_target = key.traits.is_timing and not case.baseline
    target = manifest.method.get("target_percent") if has_target else None
    version = _loaded_version(stack.version, records)
    extras = replace(
        extras,
        communication_share=communication_share(timed),
        released=stack.released if version == stack.version else None,
        target_percent=target,
        bytes_read=case.values_read and case.values_read * width_of(decisive.precision),
        reference=next((check.reference or "dlmarks" for check in checks), None),
        **settings_of(timed),
    )
    if learnings := learnings_of(timed):
        extras = replace(extras, measured_training_s=whole_seconds(learnings))
    flags = flags_of(timed) | fall_from_burst(extras.burst_ms, extras.steady_ms)
    return Cell(
        setting=_setting(key, manifest, str(folder.path)),
        software=Software(stack.framework, version, stack.name, stack.cuda, stack.cudnn),
        workload=Workload(key.network, decisive.found_batch or key.batch),
        status=decisive.status,
        reason=decisive.reason,
        processes=len(timed),
        ms=_estimate((record.step for record in timed), manifest.processes, target),
        forward_ms=_estimate((record.forward for record in timed), manifest.processes, target),
        first_step_ms=statistics.median(first_steps) if first_steps else None,
        parameters=decisive.parameters,
        macs=network.macs,
        logits_error=_worst([check.logits_error for check in checks]),
        gradient_error=_worst([check.gradient_error for check in checks]),
        cpu_steal=_worst([record.cpu_steal for record in timed]),
        log=str(folder.log_path(decisive)),
        rerun=decisive.rerun,
        run=manifest.id,
        environment=_environment(decisive, manifest, network),
        readings=readings_of(timed),
        gpu_faults=faults_of(timed),
        flags=tuple(flags),
        flag_reason="; ".join(flags.values()) or None,
        cause=decisive.cause,
        fix=decisive.fix,
        extras=extras,
        metrics=metrics_of(timed) + learning_metrics(learnings),
        real_data=real_data_of(timed, manifest.method.get("image_folder")),
        learnings=learnings,
        pace=pace_of(timed),
        is_unfinished=0 < len(timed) < manifest.processes and not key.traits.is_search,
        timeline=timeline_of(samples[0]) if is_sustained and samples else (),
    )


def _loaded_version(locked: str | None, records: Sequence[Record]) -> str | None:
    """A build's tag, as in 2.7.1+cu126, makes no other version, and 1.0.0 is 1.0."""
    loaded = (record.provenance.libraries.get("framework") for record in records)
    versions = [version.partition("+")[0] for version in loaded if version]
    named = (locked if locked and versions_in(v) == versions_in(locked) else v for v in versions)
    return " and ".join(dict.fromkeys(named)) or locked


def _environment(record: Record, manifest: Manifest, subject: NetworkInfo) -> dict[str, str]:
    origin = record.provenance
    stack = next(stack for stack in manifest.stacks if stack.name == record.key.stack)
    facts = {
        "system": manifest.host.system,
        "CPU": origin.cpu,
        "usable cores": str(manifest.host.allowed_cores) if origin.gpu else None,
        "GPU UUID": origin.gpu_uuid,
        "GPU serial": origin.gpu_serial,
        "visible GPUs": str(manifest.host.gpus) if origin.gpu and manifest.host.gpus else None,
        "nodes": ", ".join(origin.hosts),
        "engine": origin.engine,
        "base image": origin.base,
        "base digest": origin.base_digest,
        "image": stack.image if stack.image_id else None,
        "registry digest": origin.registry_digest,
        "image id": origin.image_id and origin.image_id.removeprefix("sha256:")[:12],
        "lock hash": origin.lock_hash and origin.lock_hash[:12],
        "worker hash": origin.worker_hash[:12],
        "script hash": subject.graph_hash[:12] if record.key.traits.is_users_own else None,
        "model hash": subject.graph_hash[:12] if names_a_model(subject.name) else None,
        "seed": str(origin.seed),
        "Python": origin.python,
        "layout": origin.layout,
        "collectives": " ".join(map("=".join, origin.collective_settings.items())),
        **{f"added {name}": version for name, version in origin.added_packages.items()},
        **{f"loaded {name}": version for name, version in origin.libraries.items()},
    }
    return {name: value for name, value in facts.items() if value}


def _setting(key: CaseKey, manifest: Manifest, source: str) -> Setting:
    device = next(device for device in manifest.devices if device.name == key.device)
    return Setting(
        **key.model_dump(include=_SETTING_FIELDS),
        model=device.model,
        quick=manifest.quick,
        driver=device.driver,
        cores=_cores(key, manifest),
        node_cores=manifest.host.node_cores if key.threads else None,
        source=source,
        card=manifest.unit,
    )


def _cores(key: CaseKey, manifest: Manifest) -> int | None:
    """On one node."""
    if not key.threads:
        return None
    return min(key.threads * key.ranks // key.nodes, manifest.host.allowed_cores)


def _estimate(
    processes: Iterable[Samples | None], pilot: int, target: float | None
) -> Estimate | None:
    medians = [statistics.median(samples.samples_ms) for samples in processes if samples]
    return Estimate.of_two_stages(medians, pilot).aimed_at(target) if medians else None


def _worst(errors: Sequence[float | None]) -> float | None:
    known = [error for error in errors if error is not None]
    return max(known) if known and len(known) == len(errors) else None
