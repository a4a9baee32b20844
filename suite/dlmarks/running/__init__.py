"""Carrying out a plan: images, jobs, worker processes."""
