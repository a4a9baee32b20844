"""Time and peak memory of `dlmarks report` on tables of growing size, each in a fresh process."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import islice, product
from pathlib import Path

from tabulate import tabulate

SIZES = (10_000, 30_000, 100_000)
FORMATS = ("json", "table", "html")
REPEATS = 3


def write_table(path: Path, rows: int) -> None:
    """A fleet: twelve cases on a GPU and on the CPU of each host."""
    noise = random.Random(0)
    networks = ("alexnet", "overfeat", "googlenet", "vgg-a")
    cases = product(
        range(rows // 24 + 1), ("p100", "cpu"), ("pytorch", "tensorflow", "jax"), networks
    )
    with path.open("w") as file:
        print("host,device,framework,network,batch,ms,ms_low,ms_high,processes", file=file)
        for host, device, framework, network in islice(cases, rows):
            ms = (3000 if device == "cpu" else 100) * noise.lognormvariate(0, 0.1)
            margin = noise.uniform(1.01, 1.05)
            times = f"{ms:.2f},{ms / margin:.2f},{ms * margin:.2f}"
            print(f"node{host},{device},{framework},{network},128,{times},3", file=file)


def measure(table: Path, output_format: str) -> tuple[float, float]:
    command = [sys.executable, "-m", "dlmarks", "report", str(table), "--format", output_format]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main() -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "fleet.csv")
        for rows in SIZES:
            write_table(table, rows)
            row = [f"{rows:,}"]
            for output_format in FORMATS:
                runs = [measure(table, output_format) for _ in range(REPEATS)]
                seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
                row.append(f"{seconds:.1f} s, {megabytes:.0f} MB")
            results.append(row)
    print(tabulate(results, ["Rows", *FORMATS], "pipe", stralign="right", disable_numparse=True))


if __name__ == "__main__":
    main()
