"""One module per framework. Only the module that a job names is imported."""
