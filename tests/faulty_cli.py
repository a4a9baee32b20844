"""dlmarks with faults beneath the loads of `accept`: faulty_cli.py FAULTS_JSON ARGUMENTS..."""

import json
import sys

from dlmarks.cli.main import main
from dlmarks.launching.worker_process import Worker
from support import TESTS


def with_faults(worker, faults):
    planted = {
        "__main__.py": (TESTS / "in_image/faulty_device.py").read_text(),
        "pretend_gpu.py": (TESTS / "in_image/pretend_gpu.py").read_text(),
        "pretence.py": f"FAULT = None\nPLANTED = {faults!r}\n",
    }
    return Worker({**worker.files, **planted})


if __name__ == "__main__":
    faulty = with_faults(Worker.shipped(), json.loads(sys.argv.pop(1)))
    Worker.shipped = lambda: faulty
    main()
