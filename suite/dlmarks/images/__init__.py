"""From a stack to a folder that any engine can build."""
