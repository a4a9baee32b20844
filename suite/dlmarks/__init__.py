"""Containerised deep-learning benchmarks that verify the work before they time it."""
