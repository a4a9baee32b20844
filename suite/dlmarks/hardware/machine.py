"""Everything that planning needs to know about the machine, as one value."""

import socket
from dataclasses import dataclass

from dlmarks.catalog.platforms import X86_64, this_platform
from dlmarks.hardware.cpu import Cpu, detect_cpu
from dlmarks.hardware.gpus import GpuSurvey
from dlmarks.hardware.vendor import survey_gpus


@dataclass(frozen=True)
class Machine:
    host: str
    cpu: Cpu
    survey: GpuSurvey
    platform: str = X86_64


def detect_machine() -> Machine:
    return Machine(socket.gethostname(), detect_cpu(), survey_gpus(), this_platform())
