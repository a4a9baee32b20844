"""SIF files that come from elsewhere, and one that goes there with everything inside."""

import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from dlmarks.catalog.lookup import locate
from dlmarks.catalog.model import names_a_model
from dlmarks.catalog.paths import RECIPES
from dlmarks.catalog.requirements import requirement_files
from dlmarks.catalog.stack import stack_of_image
from dlmarks.errors import DlmarksError
from dlmarks.files import file_sha256, link_or_copy, staged
from dlmarks.home import Home
from dlmarks.images import packages
from dlmarks.images.recipe import (
    BASE_LABEL,
    BUILD_FOLDER,
    DIGEST_LABEL,
    STACK_LABEL,
    place_recipe,
    templates,
)
from dlmarks.planning.plan import Plan, name_or_path
from dlmarks.planning.request import Request
from dlmarks.portable.tools import stage_dlmarks
from dlmarks.processes import Output, run_captured
from dlmarks.provisioning.provisioner import Provision
from dlmarks.provisioning.reference_maker import cached_inputs
from dlmarks.runtimes.apptainer import Apptainer
from dlmarks.runtimes.runtime import IN_FOLDER, Image
from dlmarks.runtimes.seals import seal_sif
from dlmarks.runtimes.sif_builder import SifBuilder

_SIF_MAGIC = (32, b"SIF_MAGIC")
_INPUTS, _TOOLS = "/opt/dlmarks-inputs", "/opt/dlmarks"
_ENCLOSE = (
    f"sh {IN_FOLDER}/setup/install-tools.sh {_TOOLS} {BUILD_FOLDER} && "
    f"cp -RL {IN_FOLDER}/inputs {_INPUTS} && chmod -R a+rX {_INPUTS}"
)


class SifFiles(Apptainer):
    def accept(self, source: Path) -> tuple[str, Path]:
        """Files a SIF, or an archive from `docker save`, where runs look for its stack's image."""
        with self.home.scratch() as scratch:
            sif = scratch / "image.sif"
            with source.open("rb") as file:
                file.seek(_SIF_MAGIC[0])
                is_sif = file.read(len(_SIF_MAGIC[1])) == _SIF_MAGIC[1]
            if is_sif:
                shutil.copyfile(source, sif)
            else:
                (scratch / "saved.tar").symlink_to(source.resolve())
                arguments, output = ["build", sif.name, "docker-archive:saved.tar"], Output()
                with self.progress.task(f"Converting {source}"):
                    if not run_captured(self.program.command(arguments, scratch), output).ok:
                        raise output.failure(f"cannot convert {source}", self.home.log("build-sif"))
            labels = self._labels(sif)
            stack, digest = labels.get(STACK_LABEL, ""), labels.get(DIGEST_LABEL, "")
            if not (re.fullmatch(r"\w[\w.-]*", stack) and re.fullmatch(r"[0-9a-f]{64}", digest)):
                raise DlmarksError(
                    f"{source} was not built from a dlmarks recipe",
                    fix="build it from `dlmarks render`, or name it as a script's `image:`",
                )
            checksum = file_sha256(sif)
            # A copy that was cut short still has its labels.
            self._working_start(Image(stack_of_image(str(sif), scratch), str(sif), checksum))
            target = self.home.folder("images", "apptainer") / f"{stack}-{digest[:12]}.sif"
            seal_sif(sif, target, labels.get(BASE_LABEL) or None)
        return stack, target

    def enclose(self, provision: Provision, out: Path) -> None:
        """Adds dlmarks and the plan's recipes to a stack's image, so that running it measures."""
        recipe = provision.store.recipe_of(provision.plan.stacks[0])
        with self.home.scratch() as scratch:
            folder, output = scratch / "in", Output()
            packages.fetch(recipe.lock, recipe.stack.name, self.home, self.progress)
            place_recipe(recipe, folder, self.home, self.progress)
            stage_dlmarks(folder / "setup", self.home, self.progress, with_apptainer=False)
            facts = {"stack": recipe.stack, "inputs": _INPUTS, "tools": _TOOLS}
            runscript = (
                templates()
                .get_template("enclosed-runscript.sh.j2")
                .render(facts, arguments=self._copy_inputs(provision.plan, folder / "inputs"))
            )
            provision.layers.copy_to(Home(folder / "inputs/home"), self.progress)
            with self.progress.task(f"Building {out}"):
                if not SifBuilder(self.builder, scratch, output).build(recipe, _ENCLOSE, runscript):
                    raise output.failure(f"building {out} failed", self.home.log("build-sif"))
            with staged(out) as draft:
                shutil.move(scratch / "image.sif", draft)

    def _copy_inputs(self, plan: Plan, folder: Path) -> list[str]:
        """Returns the options that select the plan's cases from inside the image."""

        def spelled_inside(path: Path) -> str:
            # With their whole paths, so that a study still finds its networks and scripts.
            return name_or_path(path) if path.is_relative_to(RECIPES) else f"{_INPUTS}/files{path}"

        def inside(path: Path) -> str:
            if not path.is_relative_to(RECIPES):
                link_or_copy(path, folder / "files" / path.relative_to("/"))
            return spelled_inside(path)

        (folder / "home").mkdir(parents=True)
        (stack,), request = plan.stacks, plan.request
        if not stack.path.is_relative_to(RECIPES):
            inside(stack.lock_path)
        arguments = [
            "--runtime",
            "apptainer",
            "--study",
            inside(plan.study_path),
            "--stack",
            inside(stack.path),
        ]
        for workload in (*plan.study.workloads, *plan.study.quick.workloads):
            if not names_a_model(workload.network):
                inside(locate("network", workload.network, plan.study_path.parent))
        for subject in plan.subjects:
            for path in subject.files().values():
                inside(path)
            arguments += subject.options(spelled_inside) if request.networks else []
        for path in cached_inputs(plan, self.home):
            link_or_copy(path, folder / "home" / path.relative_to(self.home.root))
        for path in requirement_files(plan.study.pip, plan.study_path.parent):
            inside(path)
        return arguments + options_of(request)

    def _labels(self, sif: Path) -> dict[str, str]:
        output = Output()
        command = self.program.command(
            ["--silent", "inspect", "--json", "--labels", sif.name], sif.parent
        )
        if not run_captured(command, output).ok:
            raise DlmarksError(f"cannot inspect {sif}", cause=output.last_lines())
        return dict(json.loads(output.text())["data"]["attributes"].get("labels") or {})


def options_of(request: Request) -> list[str]:
    """The options for what is measured and how. The device is that of the machine that runs it."""
    swept = {"batch": request.batches, "threads": request.threads, "ranks": request.ranks}
    swept |= {"workers": request.workers}
    listed: dict[str, Sequence[object]] = {**swept, **request.sweeps, "pip": request.pip}
    single = {
        "label": request.label,
        "image-folder": request.image_folder,
        "repeats": request.repeats,
        "sustain": request.sustain_s,
        "target": request.target_percent,
        "budget": request.budget_minutes,
        "scaling": request.scaling,
    }
    switches = {
        "quick": request.quick,
        "tuned": request.tuned,
        "ignore-memory": not request.checks_memory,
        "largest-batch": request.largest_batch,
        "no-largest-batch": request.largest_batch is False,
        "no-cpu-baseline": not request.cpu_baseline,
    }
    return [
        *(f"--{name}={v}" for name, values in listed.items() for v in values),
        *(f"--{name}={value}" for name, value in single.items() if value is not None),
        *(f"--{name}" for name, is_on in switches.items() if is_on),
    ]
