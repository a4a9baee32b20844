"""Stored runs of `dlmarks accept` on nodes of H100s that no machine here has.

The healthy figures are near those that others report of such nodes, with a few percent of noise.
"""

import json
import random
import uuid

from dlmarks.health.examining.equipment import ring_rounds
from dlmarks.results.health import NodeRecord, Order, PairRecord
from dlmarks.results.health_folder import HealthFolder

MODEL = "NVIDIA H100 80GB HBM3"
SECONDS = range(5, 360, 15)
SIZES = (1 << 10, 1 << 15, 1 << 20, 1 << 25, 1 << 30)
QUIET = {
    **dict.fromkeys(("corrected", "uncorrected", "lifetime_uncorrected", "remapped_rows"), 0),
    **dict.fromkeys(("pcie_replays", "nvlink_crc_errors", "nvlink_errors"), 0),
    **dict.fromkeys(("is_remapping_pending", "has_remapping_failed"), False),
}


class Fleet:
    """Plain dicts, in which a test plants its faults before `write`."""

    def __init__(self, nodes=4, gpus=4, date="2026-03-02", hosts=None):
        self._noise, self._start = random.Random(date), f"{date}T09:00:00+00:00"
        self._end = f"{date}T09:10:00+00:00"
        hosts = hosts or [f"gpu{number:03}" for number in range(1, nodes + 1)]
        self.nodes = {host: self._node(host, gpus) for host in hosts}
        ends = [(hosts[a], hosts[b]) for pairs in ring_rounds(len(hosts)) for a, b in pairs]
        self.pairs = {pair: self._pair(pair, gpus) for pair in ends}
        self.tasks = [{"nodes": own, "gpus": gpus} for own in (*([h] for h in hosts), *ends)]

    def gpu(self, host, number):
        return self.nodes[host]["devices"][number]

    def pairs_of(self, host):
        return [pair["collectives"] for ends, pair in self.pairs.items() if host in ends]

    def write(self, path):
        folder = HealthFolder(path)
        command = f"dlmarks accept --partition gpu --out {path.name}"
        folder.write_order(
            Order(created=self._start, command=command, version="0", options={}, tasks=self.tasks)
        )
        for node in self.nodes.values():
            folder.write(NodeRecord(**node))
        for pair in self.pairs.values():
            folder.write(PairRecord(**pair))
        return path

    def _about(self, value, spread=0.01):
        return value * self._noise.gauss(1, spread)

    def _node(self, host, gpus):
        names = [f"gpu{number}" for number in range(gpus)]
        ends = [None, *names]
        copies = [
            {
                "source": a,
                "target": b,
                "wrong": 0,
                "gb_per_s": self._about(370 if a and b else 52, 0.04),
            }
            for a in ends
            for b in ends
            if a != b
        ]
        pairs = [
            {"devices": (names[a], names[b]), "bus_gb_per_s": self._about(320, 0.03), "wrong": 0}
            for own in ring_rounds(gpus)
            for a, b in own
        ]
        ranks = [{"host": host, "device": name, "transport": "P2P (NCCL)"} for name in names]
        port = {"is_active": True, "is_linked": True, "gbit_per_s": 400}
        return {
            **{"host": host, "started": self._start, "finished": self._end, "on_gpus": True},
            **{"platform": "linux-64", "cpu": "Test CPU", "cores": 112, "host_memory": 2 << 40},
            **{"driver": "580.65.06", "runtime": "apptainer", "hidden_by": "this job"},
            **{"gpus_on_bus": gpus, "visible_gpus": gpus},
            "ports": [{"name": f"mlx5_{number}:1", **port} for number in range(gpus)],
            "devices": [self._gpu(host, number) for number in range(gpus)],
            "links": [{"devices": names, "copies": copies}],
            "collectives": [{"ranks": ranks, "timings": self._timings(440), "pairs": pairs}],
        }

    def _gpu(self, host, number):
        own = random.Random(f"{host} {number}")
        # A card keeps its own luck from one day to the next.
        rate, heat = own.gauss(690, 17), own.gauss(68, 3)
        link = {"generation": 5, "width": 16}
        return {
            **{"name": f"gpu{number}", "model": MODEL, "is_gpu": True, "memory": 85_520_809_984},
            "uuid": f"GPU-{uuid.UUID(int=own.getrandbits(128))}",
            "serial": f"165{own.randrange(10**10):010}",
            "stack": "pytorch-2.16-cuda13.2",
            "wiring": {
                **{"bus_id": f"0000:{0x18 + 0x12 * number:02x}:00.0", "card": {**link}},
                "slot": {**link},
                "nvlinks": {
                    "active": 18,
                    "inactive": 0,
                    "gb_per_s": 26.562,
                    "lead_to_switch": True,
                },
            },
            "under_load": {**link},
            "before": {"time": 0, **QUIET},
            "after": {"time": 600, **QUIET, "corrected": own.choice([0, 0, 0, 2])},
            **{"held_down_by": [], "xids": [], "logged_xids": []},
            "burn": {
                **{"precision": "bf16", "products": 220_000, "throttle": {"power-cap": 0.97}},
                **{"max_clock_mhz": 1980, "power_limit_w": 700, "stock_power_limit_w": 700},
                "tflops": [(s, self._about(rate + 150 / s, 0.005)) for s in SECONDS],
                "temperature_c": [(s, heat - 150 / s) for s in SECONDS],
                "power_w": [(s, self._about(695, 0.003)) for s in SECONDS],
                "clock_mhz": [(s, 2.1 * rate) for s in SECONDS],
                "slowdown": [(s, 0) for s in SECONDS],
            },
            "memory_test": {
                "bytes": 83 * 10**9,
                "patterns": 300,
                "gb_per_s": self._about(2900, 0.005),
            },
            "training": {"network": "resnet-50", "samples_per_s": self._about(700, 0.05)},
        }

    def _timings(self, top):
        return [
            {"collective": name, "bytes": size, "ms": size / rate / 1e6, "bus_gb_per_s": rate}
            for name in ("all-reduce", "all-gather", "reduce-scatter")
            for size in SIZES
            for rate in [self._about(top * size / (size + 8e6), 0.03)]
        ]

    def _pair(self, hosts, gpus):
        way = {"device": "node", "transport": "NET/IB with GPUDirect, P2P (NCCL)", "network": "IB"}
        ranks = [{"host": host, **way} for host in hosts for _ in range(gpus)]
        found = {"ranks": ranks, "timings": self._timings(330)}
        return {"hosts": hosts, "finished": self._end, "collectives": found}


def scale(curve, factor):
    curve[:] = [(seconds, factor * value) for seconds, value in curve]


def overheat(gpu):
    burn = gpu["burn"]
    burn["throttle"] = {"software-thermal": 0.6}
    burn["slowdown"] = [(s, float(s > 140)) for s in SECONDS]
    burn["temperature_c"] = [(s, min(45 + s / 3.2, 89)) for s in SECONDS]
    for name in ("tflops", "clock_mhz", "power_w"):
        burn[name] = [(s, value * (0.7 if s > 140 else 1)) for s, value in burn[name]]


def slow_down(collectives, factor):
    for timing in (timing for found in collectives for timing in found["timings"]):
        timing["bus_gb_per_s"] *= factor


def not_passed(output, *keys):
    """Of `--format json`: each verdict other than PASS, with its host, device and `keys`."""
    rows = (row for row in json.loads(output)["checks"] if row["verdict"] != "PASS")
    return {tuple(row[key] for key in ("verdict", "host", "device", *keys)) for row in rows}
