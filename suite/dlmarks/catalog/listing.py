"""The shipped recipes in brief, for `dlmarks list`."""

from typing import Any

from dlmarks.catalog.dataset import load_dataset
from dlmarks.catalog.lookup import shipped, shipped_gpus, shipped_networks, shipped_stacks
from dlmarks.catalog.published import load_published
from dlmarks.catalog.study import load_study

Rows = list[dict[str, Any]]


def listing(kind: str) -> Rows:
    return {
        "stacks": _stacks,
        "networks": _networks,
        "studies": _studies,
        "gpus": _gpus,
        "published": _published,
        "datasets": _datasets,
    }[kind]()


def _stacks() -> Rows:
    return [
        {
            "name": stack.name,
            "version": stack.version,
            "cuda": stack.gpu and stack.gpu.cuda,
            "cudnn": stack.gpu and stack.gpu.cudnn,
            "min_capability": stack.gpu and stack.gpu.min_capability,
            "max_capability": stack.gpu and stack.gpu.max_capability,
            "min_driver": stack.gpu and stack.gpu.min_driver,
            "retired": stack.retired,
        }
        for stack in sorted(shipped_stacks(), key=lambda s: (s.framework, bool(s.gpu), s.newness()))
    ]


def _networks() -> Rows:
    return [
        {
            "name": network.name,
            "title": network.title,
            "input": "x".join(map(str, network.input)),
            "batch": network.batch,
            "parameters": network.parameters,
            "macs": network.macs,
        }
        for network in shipped_networks()
    ]


def _studies() -> Rows:
    studies = map(load_study, shipped("study").values())
    return [{"name": study.name, "title": study.title} for study in studies]


def _datasets() -> Rows:
    return [
        {
            "name": dataset.name,
            "train": dataset.train.samples,
            "test": dataset.test.samples,
            "bytes": sum(file.bytes for file in dataset.files),
            "licence": dataset.licence,
        }
        for dataset in map(load_dataset, shipped("data set").values())
    ]


def _published() -> Rows:
    tables = map(load_published, shipped("published table").values())
    return [
        {
            "name": f"published:{table.name}",
            "devices": list(table.models),
            "software": table.generation,
        }
        for table in tables
    ]


def _gpus() -> Rows:
    return [
        {
            "name": gpu.name,
            "capability": gpu.capability,
            "gb": [] if gpu.shares_host_memory else gpu.sizes,
            "models": list(gpu.models),
        }
        for gpu in shipped_gpus()
    ]
