"""The largest counts that a request, a study or a network may give. No real run comes near them."""

from typing import Annotated

from pydantic import Field

MOST_REPEATS = 1000
LARGEST_BATCH = 1 << 24
MOST_THREADS = 4096
MOST_RANKS = 4096
LONGEST_SEQUENCE = 1 << 20
MOST_CASES = 10_000
LONGEST_S = 1_000_000
MOST_PARAMETERS = 10**10
# In one sample, at the input and after any layer.
MOST_VALUES = 1 << 31

Batch = Annotated[int, Field(gt=0, le=LARGEST_BATCH)]
