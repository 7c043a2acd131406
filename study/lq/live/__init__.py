"""An arm that is run by the wall clock."""
