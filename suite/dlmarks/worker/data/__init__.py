"""Real data: reading it, and what every framework's loader is to make of it."""
