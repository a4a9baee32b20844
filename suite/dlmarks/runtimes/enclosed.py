"""dlmarks inside a self-contained SIF, where the one stack is already around it."""

import os

from dlmarks.catalog.lookup import shipped_stacks
from dlmarks.errors import DlmarksError
from dlmarks.images.recipe import PREFIX, Recipe, render
from dlmarks.runtimes.native import Native
from dlmarks.runtimes.runtime import Image

# Set by the image's run script, to the stack's name.
ENCLOSED = "DLMARKS_ENCLOSED"


class Enclosed(Native):
    name = "apptainer"

    def check(self, *, needs_gpu: bool) -> str:
        return "a self-contained SIF"

    def glance(self) -> set[str]:
        return {render(s, None).name for s in shipped_stacks() if s.name == os.environ[ENCLOSED]}

    def find(self, recipe: Recipe) -> Image:
        if recipe.stack.name != os.environ[ENCLOSED]:
            raise DlmarksError(f"this image holds only {os.environ[ENCLOSED]}")
        return Image(recipe.stack, PREFIX, recipe.digest, recipe)
