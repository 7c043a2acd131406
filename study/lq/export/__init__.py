"""The controller that an arm has learned, for use outside coseed."""
