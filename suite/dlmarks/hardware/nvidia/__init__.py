"""NVIDIA's GPUs, through NVML. Only `hardware.vendor` imports this."""
