"""Tables computed from stored results."""
