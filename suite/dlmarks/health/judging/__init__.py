"""From stored readings to verdicts."""
