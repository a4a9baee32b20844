"""What goes wrong during a run costs as little as it can, in every runtime."""

import json
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from dlmarks.runtimes.runtime import OWNER_LABEL
from support import (
    BRIEF,
    cells_of,
    command_line,
    dlmarks,
    processes_marked,
    repeated,
    run,
    wait_until,
)

pytestmark = [pytest.mark.frameworks, pytest.mark.system]


def arguments(runtime, folder, batches):
    selection = (*BRIEF, "--runtime", runtime, "--framework", "jax")
    return ("run", *selection, "--out", folder, *repeated("--batch", batches))


def containers(runtime):
    label = f"{OWNER_LABEL}={runtime._owner}"
    if runtime.name == "podman":
        return run(["podman", "ps", "--all", "--quiet", f"--filter=label={label}"]).stdout.split()
    if runtime.name != "docker":
        return []
    return runtime._client.containers.list(all=True, filters={"label": label})


def assert_no_container_stays(runtime):
    # A test in the other process may have one for a moment, as when `doctor` tries the engines.
    wait_until(lambda: not containers(runtime), limit_s=30)


def stored(folder):
    return {path: path.read_bytes() for path in folder.glob("cases/*/*.json")}


def test_a_bad_worker_costs_only_its_case(runtime, folder):
    faults = {1: "crash", 2: "nan", 3: "out_of_memory", 4: "flood"}
    done = dlmarks(*arguments(runtime.name, folder, range(1, 6)), faults=faults, status=1)
    crash, nan, memory, flood, sound = cells = cells_of(folder)
    statuses = [cell["status"] for cell in cells]
    assert statuses == ["failed", "mismatch", "out-of-memory", "verified", "verified"]
    assert "killed by SIGSEGV" in crash["reason"]
    assert "last words" in Path(crash["log"]).read_text()
    assert "not finite" in nan["reason"]
    assert Path(flood["log"]).stat().st_size < 1_000_000
    assert "bytes left out" in Path(flood["log"]).read_text()
    assert sound["ms"] > 0
    for cell in (crash, nan, memory):
        assert cell["ms"] is None
        assert cell["log"] in done.stdout
        assert cell["rerun"] in done.stdout
    assert_no_container_stays(runtime)

    assert "1 of 1 cell verified" in dlmarks(*shlex.split(crash["rerun"])[1:], cwd=folder).stdout

    # Resuming tries the accident again, and takes the rest as results.
    before = stored(folder)
    dlmarks(*arguments(runtime.name, folder, range(1, 6)), status=1)
    assert [cell["status"] for cell in cells_of(folder)] == ["verified", *statuses[1:]]
    assert [path.name for path in stored(folder) if path not in before] == ["p1-a2.json"]
    assert before.items() <= stored(folder).items()


def test_a_hung_worker_is_ended_with_its_children(runtime, folder, mark):
    options = (*arguments(runtime.name, folder, [1]), "--timeout", 5)
    dlmarks(*options, faults={1: "hang"}, mark=mark, status=1)
    assert cells_of(folder)[0]["status"] == "timeout"
    wait_until(lambda: not processes_marked(mark), limit_s=10)
    assert_no_container_stays(runtime)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=repr)
def test_a_stopped_run_keeps_its_cases_and_leaves_nothing_running(runtime, folder, mark, number):
    options = arguments(runtime.name, folder, [1, 2])
    command = command_line(*options, faults={2: "hang"}, mark=mark)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as driver:
        try:
            wait_until(lambda: processes_marked(mark), driver)
            if number == signal.SIGINT:
                assert "another dlmarks run" in dlmarks(*options, status=2).stderr
        finally:
            driver.send_signal(number)
        _, log = driver.communicate()
    if number != signal.SIGKILL:
        assert driver.returncode == 128 + number
        assert "To resume" in log
        assert "Traceback" not in log
        assert_no_container_stays(runtime)
    wait_until(lambda: not processes_marked(mark), limit_s=10)
    assert "Not run: 1 case" in dlmarks("report", folder).stdout

    before = stored(folder)
    dlmarks(*options)
    assert [cell["status"] for cell in cells_of(folder)] == ["verified", "verified"]
    assert len(before) == 1
    assert before.items() < stored(folder).items()
    assert_no_container_stays(runtime)


def test_a_full_disk_loses_no_finished_case(namespaces, folder):
    disk, copy = folder / "disk", folder / "copy"
    disk.mkdir()
    command = command_line(*arguments("native", disk / "run", [1, 2, 3]), faults={2: "flood"})
    script = (
        'mount -t tmpfs -o size=256k none "$1" && { "${@:3}"; s=$?; cp -r "$1/run" "$2"; exit $s; }'
    )
    done = run([*namespaces, "bash", "-c", script, "-", disk, copy, *command], status=2)
    assert "No space left on device" in done.stderr
    assert "Traceback" not in done.stderr
    assert [cell["status"] for cell in cells_of(copy)] == ["verified"] * 2
    assert list(copy.rglob("*.part")) == []
    dlmarks(*arguments("native", copy, [1, 2, 3]))
    assert [cell["status"] for cell in cells_of(copy)] == ["verified"] * 3


def test_processes_are_interleaved_and_a_different_request_is_refused(folder):
    options = (*arguments("native", folder, [1, 2]), "--repeats", 2)
    done = dlmarks(*options)
    order = [line.split(":")[0][-2:] for line in done.stderr.splitlines() if "verified" in line]
    assert order == ["b1", "b2", "b1", "b2"]
    assert "\x1b" not in done.stderr
    for cell in cells_of(folder):
        assert cell["processes"] == 2
        assert cell["ms_low"] < cell["ms"] < cell["ms_high"]

    before = stored(folder)
    assert dlmarks(*options).stdout == done.stdout
    assert "batch: was 1, 2, is now 1, 2, 3" in dlmarks(*options, "--batch", 3, status=2).stderr
    assert "processes: was 2, is now 3" in dlmarks(*options, "--repeats", 3, status=2).stderr
    assert stored(folder) == before
    provenance = json.loads(next(iter(before.values())))["provenance"]
    assert all(provenance[key] for key in ("cpu", "image_id", "lock_hash", "worker_hash", "seed"))
    assert provenance["libraries"]["framework"] == "0.12.1"


def test_a_folder_of_other_files_is_not_written_to(cli, folder):
    (folder / "thesis.tex").touch()
    assert "holds other files" in cli("run", "--out", folder, status=2).err
    assert "is a file" in cli("run", "--out", folder / "thesis.tex", status=2).err
    assert [path.name for path in folder.iterdir()] == ["thesis.tex"]
