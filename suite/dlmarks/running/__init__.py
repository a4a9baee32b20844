"""Carrying out a plan: ordering its processes, storing their records, and resuming."""
