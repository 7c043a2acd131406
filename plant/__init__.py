"""Models, their exact solutions and their simulators."""
