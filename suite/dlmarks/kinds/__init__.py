"""One folder for each kind of measurement. `dlmarks.kind` lists them, and says what each holds."""
