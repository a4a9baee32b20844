"""Running a user's own script."""

from dlmarks.kind import Traits

TRAITS = Traits("Scripts", is_users_own=True)
