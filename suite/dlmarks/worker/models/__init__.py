"""Users' own models and those of zoos: loading them, and holding them to their float64 selves."""
