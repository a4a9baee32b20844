"""The largest counts that a request or a study may give. No real run comes near them."""

MOST_REPEATS = 1000
LARGEST_BATCH = 1 << 24
MOST_THREADS = 4096
MOST_RANKS = 4096
MOST_CASES = 10_000
LONGEST_S = 1_000_000
