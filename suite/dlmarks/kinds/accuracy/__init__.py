"""Training a network on a real data set, to a target on its test set."""

from dlmarks.kind import Traits

TRAITS = Traits("Trainings on real data", has_batch=True, packages={"jax": ("grain",)})
