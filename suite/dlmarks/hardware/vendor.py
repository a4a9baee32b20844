"""All that finding, watching and handing over a GPU needs to know of its maker.

Another maker's GPUs would get a folder beside `nvidia`, and be chosen here.
"""

from dlmarks.hardware.nvidia.health import Card, gpus_on_bus, open_cards
from dlmarks.hardware.nvidia.sensors import open_sensors
from dlmarks.hardware.nvidia.survey import GARBLED_FIX, SELECTING_VARIABLE, survey_gpus
from dlmarks.hardware.nvidia.xids import listening, logged_xids

__all__ = [
    "APPTAINER_FLAG",
    "CDI_KIND",
    "CONTAINER_SELECTING_VARIABLE",
    "GARBLED_FIX",
    "SELECTING_VARIABLE",
    "Card",
    "gpus_on_bus",
    "listening",
    "logged_xids",
    "open_cards",
    "open_sensors",
    "survey_gpus",
]

# With these, an engine brings the GPUs and the host's driver into a container.
APPTAINER_FLAG = "--nv"
CONTAINER_SELECTING_VARIABLE = "NVIDIA_VISIBLE_DEVICES"
CDI_KIND = "nvidia.com/gpu"
