"""What talks to NVIDIA's driver and libraries directly, and not through a framework."""
