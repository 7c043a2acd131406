"""From a study file to validated arms."""
