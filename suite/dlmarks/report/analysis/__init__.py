"""Every number that a report or a comparison shows, computed once from the cells."""
