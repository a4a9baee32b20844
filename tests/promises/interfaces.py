"""What users type and import. Each function gives lists of facts, under their subjects."""

import inspect
import os
import re
import shutil
import subprocess
from itertools import pairwise
from unittest import mock

import click

from dlmarks import api
from promises.sandbox import write_program

# Read before a sandbox hides the system's programs.
SYSTEM_PATH = os.environ["PATH"]
_MAKE_VARIABLES = ("GPU", "DRIVER", "RUNTIME", "STUDY", "ARGS")


def commands(box):
    with mock.patch.object(click.Group, "main", autospec=True, return_value=0) as main:
        box.dlmarks("")
    group = main.call_args.args[0]
    named = {"dlmarks": group, **group.commands}
    return {name: list(_usage(command)) for name, command in named.items()}


def _usage(command):
    """A parameter's name in the code is no part of it."""
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    for parameter in command.params:
        if parameter in arguments:
            name = f"argument {arguments.index(parameter) + 1}"
            yield f"{name} may be repeated" if parameter.nargs == -1 else name
        else:
            name, spellings = max(parameter.opts, key=len), parameter.opts
            kind = "" if parameter.is_flag else " VALUE"
            yield from (spelling + kind for spelling in spellings + parameter.secondary_opts)
            yield from [f"{name} may be repeated"] * parameter.multiple
            yield from [f"{name} reads {parameter.envvar}"] * bool(parameter.envvar)
            if isinstance(parameter.default, str | int | float) and parameter.default:
                yield f"{name} is {parameter.default} by default"
        yield from (f"{name} takes {word}" for word in getattr(parameter.type, "choices", ()))
    yield from command.context_settings.get("help_option_names", ())
    required = [p.opts[0] for p in command.params if p.required and p not in arguments]
    yield f"needs {sum(p.required for p in arguments)} arguments and the options {required}"


def choices(box):
    """The values that click does not know of: the catalogue's names, and those of settings."""
    lists = box.json("list")
    del lists["format_version"]
    found = {kind: [entry["name"] for entry in entries] for kind, entries in lists.items()}
    one = "plan --gpu h100 --framework pytorch --network alexnet --no-cpu-baseline"
    for flag, words in {
        "precision": "fp32 tf32 bf16 fp16",
        "mode": "standard compiled",
        "step": "forward forward-backward forward-backward-update",
        "feed": "resident host",
    }.items():
        plan = box.json(one + "".join(f" --{flag} {word}" for word in words.split()))
        found[f"--{flag}"] = sorted({case[flag] for case in plan["cases"]})
    for flag, words in {
        "runtime": "auto docker apptainer singularity podman native",
        "scaling": "strong weak",
    }.items():
        found[f"--{flag}"] = [w for w in words.split() if box.json(f"{one} --{flag} {w}")["cases"]]
    return found


def make(box):
    """Runs each target with a virtual environment whose programs only print their arguments."""
    for program in ("python", "uv"):
        write_program(box.path / "venv/bin" / program, 'printf "%s\\n" "$@"')
    for mark in ("driver", "dev"):
        (box.path / f"venv/{mark}.installed").touch()

    def output(target):
        variables = [f"VENV={box.path}/venv", *(f"{name}=my-{name}" for name in _MAKE_VARIABLES)]
        command = [shutil.which("make", path=SYSTEM_PATH), "-s", target, *variables]
        return subprocess.check_output(
            command, cwd=box.project, env={"PATH": SYSTEM_PATH}, text=True
        )

    listed = output("help")
    found = {"variables": re.findall(r"^([A-Z_]+)=", listed, re.MULTILINE)}
    for target in re.findall(r"^make (\S+)", listed, re.MULTILINE):
        found[f"make {target}"] = [
            word if word == "my-ARGS" else f"{before} {word}"
            for before, word in pairwise(output(target).split())
            if before == "dlmarks" or word.startswith("my-")
        ]
    return found


def python(box):
    # Some attributes exist only on objects.
    report, comparison = api.load_report(["runs/old"]), api.compare("runs/old", "runs/new")
    objects = [report, comparison, *report.grids, *api.study_tables(report), api.DlmarksError("")]
    found = {}
    for name in api.__all__:
        thing = getattr(api, name)
        found[name] = list(_signature(thing))
        if inspect.isclass(thing):
            names = {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}
            names.update(*(dir(each) for each in objects if isinstance(each, thing)))
            # What it has from Python's own classes depends on the version of Python.
            names -= {*dir(Exception), *(dir(tuple) if issubclass(thing, tuple) else ())}
            for attribute in sorted(each for each in names if not each.startswith("_")):
                found[name].append(f".{attribute}")
                if inspect.isfunction(method := getattr(thing, attribute, None)):
                    found[f"{name}.{attribute}"] = list(_signature(method))
    return found


def _signature(function):
    parameters = inspect.signature(function).parameters.values()
    for position, parameter in enumerate(parameters, start=1):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"argument {position}"
        yield f"{place} is {parameter.name}"
        if isinstance(parameter.default, str | int | float | tuple | None):
            yield f"{parameter.name} is {parameter.default!r} by default"
    yield f"needs {[p.name for p in parameters if p.default is p.empty]}"
