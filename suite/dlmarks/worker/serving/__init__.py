"""Prefill and decoding, whatever the framework."""
