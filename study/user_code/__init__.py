"""Finding the classes, modules and data files of the user's that a study runs."""
