"""The key under which each field of an object goes into JSON and CSV.

Users' programs and stored files hold these keys, so they are written out and never made from the
names of fields. Add to them, but rename none, and keep their order, which is that of CSV columns.
"""

from typing import TYPE_CHECKING, Any

from dlmarks.dimensions import SWEPT, dimensions_of

# For types alone, so that every package can import this module.
if TYPE_CHECKING:
    from dlmarks.catalog.tolerances import Tolerance
    from dlmarks.checks.audit import Audit
    from dlmarks.checks.findings import Finding
    from dlmarks.checks.rehearsal import Rehearsed
    from dlmarks.cluster.status import TaskState
    from dlmarks.planning.devices import Device
    from dlmarks.planning.plan import Case
    from dlmarks.planning.request import Request
    from dlmarks.report.cells.cell import Cell, Setting, Workload
    from dlmarks.report.cells.conditions import Readings
    from dlmarks.report.cells.extras import Extras, Metric
    from dlmarks.report.cells.real_data import RealData
    from dlmarks.running.cost import Cost

Fields = dict[str, Any]

SWEEP_KEYS = {f"{each.name}s": each.name for each in SWEPT}


def of_case(case: "Case") -> Fields:
    return {
        "device": case.device.name,
        "stack": case.stack.name,
        "framework": case.stack.framework,
        "network": case.network.name,
        "batch": case.batch,
        **dimensions_of(case),
    }


def of_setting(setting: "Setting") -> Fields:
    return {
        "device": setting.device,
        "model": setting.model,
        "host": setting.host,
        "label": setting.label,
        "runtime": setting.runtime,
        "precision": setting.precision,
        "mode": setting.mode,
        "step": setting.step,
        "feed": setting.feed,
        "threads": setting.threads,
        "ranks": setting.ranks,
        "quick": setting.quick,
        "driver": setting.driver,
        "cores": setting.cores,
        "node_cores": setting.node_cores,
        "published": setting.published,
        "source": setting.source,
        "task": setting.task,
        "card": setting.card,
        "pool": setting.pool,
        "nodes": setting.nodes,
        # Those above keep their places, and any later dimension follows under its own name.
        **dimensions_of(setting),
    }


def of_workload(workload: "Workload") -> Fields:
    return {"network": workload.network, "batch": workload.batch}


def of_cell_key(cell: "Cell") -> Fields:
    return {
        **of_setting(cell.setting),
        "framework": cell.software.framework,
        "version": cell.software.version,
        "stack": cell.software.stack,
        "cuda": cell.software.cuda,
        "cudnn": cell.software.cudnn,
        **of_workload(cell.workload),
    }


def of_readings(readings: "Readings") -> Fields:
    return {
        "utilisation": readings.utilisation,
        "memory_used": readings.memory_used,
        "device_memory": readings.device_memory,
        "peak_memory": readings.peak_memory,
        "sm_clock_mhz": readings.sm_clock_mhz,
        "memory_clock_mhz": readings.memory_clock_mhz,
        "temperature_c": readings.temperature_c,
        "power_w": readings.power_w,
        "energy_j": readings.energy_j,
        "pcie_generation": readings.pcie_generation,
        "pcie_width": readings.pcie_width,
        "blas": readings.blas,
        "ecc_errors": readings.ecc_errors,
        "device_memory_method": readings.device_memory_method,
        "uncorrected_ecc_errors": readings.uncorrected_ecc_errors,
    }


def of_extras(extras: "Extras") -> Fields:
    return {
        "tokens": extras.tokens,
        "bytes": extras.bytes,
        "training_steps": extras.training_steps,
        "measured_training_s": extras.measured_training_s,
        "curve_axis": extras.curve_axis,
        "curve_position": extras.curve_position,
        "sustained_s": extras.sustained_s,
        "burst_ms": extras.burst_ms,
        "steady_ms": extras.steady_ms,
        "communication_share": extras.communication_share,
        "released": extras.released,
        "extra_work": extras.extra_work,
        "layout": extras.layout,
        "tuned_precision": extras.tuned_precision,
        "tuned_settings": extras.tuned_settings,
        "compile_s": extras.compile_s,
        "cached_compile_s": extras.cached_compile_s,
        "ceiling_tflops": extras.ceiling_tflops,
        "ceiling_gb_per_s": extras.ceiling_gb_per_s,
        "target_percent": extras.target_percent,
        "layers_hash": extras.layers_hash,
        "optimiser": extras.optimiser,
        "convolutions": extras.convolutions,
        "kernels": extras.kernels,
        "reference": extras.reference,
        "attention": extras.attention,
        "bytes_read": extras.bytes_read,
    }


def of_real_data(data: "RealData") -> Fields:
    return {
        "dataset": data.dataset,
        "target_accuracy": data.target_accuracy,
        "target_perplexity": data.target_perplexity,
        "accuracy": data.accuracy,
        "accuracy_low": data.accuracy_low,
        "accuracy_high": data.accuracy_high,
        "perplexity": data.perplexity,
        "perplexity_low": data.perplexity_low,
        "perplexity_high": data.perplexity_high,
        "seeds_on_target": data.seeds_on_target,
        "seconds_to_target": data.seconds_to_target,
        "seconds_to_target_low": data.seconds_to_target_low,
        "seconds_to_target_high": data.seconds_to_target_high,
        "energy_to_target_j": data.energy_to_target_j,
        "training_energy_j": data.training_energy_j,
        "testing_s": data.testing_s,
        "projected_training_s": data.projected_training_s,
        "synthetic_ms": data.synthetic_ms,
        "workers_used": data.workers_used,
        "data_wait_share": data.data_wait_share,
        "limited_by": data.limited_by,
        "read_samples_per_s": data.read_samples_per_s,
        "image_files": data.image_files,
        "tried_files": data.tried_files,
        "unreadable_files": data.unreadable_files,
        "unreadable_names": data.unreadable_names,
        "folder_passes": data.folder_passes,
    }


def of_metric(metric: "Metric") -> Fields:
    return {
        "name": metric.name,
        "unit": metric.unit,
        "value": metric.value,
        "lowest": metric.lowest,
        "highest": metric.highest,
        "better": metric.better,
    }


def of_device(device: "Device") -> Fields:
    return {
        "name": device.name,
        "model": device.model,
        "capability": device.capability,
        "driver": device.driver,
        "driver_is_assumed": device.driver_is_assumed,
        "uuid": device.uuid,
        "memory": device.memory,
        "platform": device.platform,
        "peak_tflops": device.peak_tflops,
        "tensor_tflops": device.tensor_tflops,
    }


def of_limits(limits: "Tolerance") -> Fields:
    return {
        "logits": limits.logits,
        "gradients": limits.gradients,
        "update": limits.update,
        "last_gradients": limits.last_gradients,
        "against_both_lengths": limits.against_both_lengths,
    }


def of_finding(finding: "Finding") -> Fields:
    return {
        "topic": finding.topic,
        "level": finding.level,
        "seen": finding.seen,
        "fix": finding.fix,
        "cause": finding.cause,
    }


def of_audit(audit: "Audit") -> Fields:
    findings = [
        {"part": f.part, "file": f.file, "ok": f.ok, "text": f.text, "fix": f.fix}
        for f in audit.findings
    ]
    return {
        "stack": audit.stack,
        "capability": audit.capability,
        "findings": findings,
        "ok": audit.ok,
    }


def of_rehearsed(rehearsed: "Rehearsed") -> Fields:
    return {
        **of_case(rehearsed.case),
        "reached": rehearsed.reached,
        "status": rehearsed.status,
        "device_bytes": rehearsed.device_bytes,
        "device_memory": rehearsed.device_memory,
        "options": rehearsed.options,
        "notes": rehearsed.notes,
        "reason": rehearsed.reason,
        "cause": rehearsed.cause,
        "fix": rehearsed.fix,
        "log": rehearsed.log,
    }


def of_task(task: "TaskState") -> Fields:
    return {
        "index": task.index,
        "name": task.name,
        "finished_cases": task.finished_cases,
        "is_complete": task.is_complete,
        "job": task.job,
        "is_queued": task.is_queued,
        "detail": task.detail,
        "state": task.word,
    }


def of_cost(cost: "Cost") -> Fields:
    return {
        "download_bytes": cost.download_bytes,
        "disk_bytes": cost.disk_bytes,
        "seconds": round(cost.seconds),
    }


def of_request(request: "Request") -> Fields:
    """As `submission.json` stores it. A field that is missing here does not reach the nodes."""
    return {
        "study": request.study,
        "gpus": request.gpus,
        "driver": request.driver,
        "runtime": request.runtime,
        "python": request.python,
        "base": request.base,
        "frameworks": request.frameworks,
        "stacks": request.stacks,
        "networks": request.networks,
        "trust_remote_code": request.trust_remote_code,
        "batches": request.batches,
        **{key: request.sweeps.get(name, ()) for key, name in SWEEP_KEYS.items()},
        "threads": request.threads,
        "repeats": request.repeats,
        "quick": request.quick,
        "cpu_baseline": request.cpu_baseline,
        "cuda": request.cuda,
        "cudnn": request.cudnn,
        "common_with": request.common_with,
        "label": request.label,
        "sustain_s": request.sustain_s,
        "largest_batch": request.largest_batch,
        "ranks": request.ranks,
        "scaling": request.scaling,
        "nodes": request.nodes,
        "tuned": request.tuned,
        "target_percent": request.target_percent,
        "budget_minutes": request.budget_minutes,
        "pip": request.pip,
        "images": request.images,
        "surveys": request.surveys,
        "checks_memory": request.checks_memory,
        "data": request.data,
        "image_folder": request.image_folder,
        "workers": request.workers,
    }
