"""The operating system's signals and memory."""
