"""Where cells come from: run folders, table files and published tables."""
