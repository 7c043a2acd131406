"""Matrices as users give them: written out, as arrays or data frames, or in files."""
