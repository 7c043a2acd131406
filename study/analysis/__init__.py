"""From an arm's arrays to estimates, comparisons and result objects."""
