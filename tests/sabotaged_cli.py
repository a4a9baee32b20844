"""dlmarks with the saboteur as its worker: sabotaged_cli.py FAULTS_JSON MARK ARGUMENTS..."""

import sys
from pathlib import Path

from dlmarks.cli.main import main
from dlmarks.launching.worker_process import Worker

by_batch, mark = sys.argv.pop(1), sys.argv.pop(1)
real = Worker.shipped()
planted = {
    "__main__.py": (Path(__file__).parent / "in_image/saboteur.py").read_text(),
    "faults.py": f"BY_BATCH = {by_batch!r}\nMARK = {mark!r}\n",
}
sabotaged = Worker({**real.files, **planted})
Worker.shipped = lambda: sabotaged
# The real hash, so that the real worker may resume what this one began.
Worker.hash = real.hash
main()
