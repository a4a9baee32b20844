"""The real worker, whose second rank is killed while the first waits for ever."""

import os
import signal
import sys
import time

from dlmarks_worker import main as worker


def work(job, channel):
    if job["rank"] == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    print(f"waiting as process {os.getpid()}", file=sys.stderr, flush=True)
    time.sleep(600)


worker._work = work
worker.main()
