"""Taking the readings of a node, idle and under load. Nothing here judges them."""
