"""Kernels that give the same bits on every CPU: linear algebra, Riccati equations and random numbers."""
