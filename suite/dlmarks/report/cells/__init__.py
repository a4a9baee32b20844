"""What is known about one case, whatever its source."""
