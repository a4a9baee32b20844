"""Verdicts for a terminal, a program, Prometheus, Slurm and a vendor."""
