"""From a request to a list of cases, with no GPU, engine or network."""
