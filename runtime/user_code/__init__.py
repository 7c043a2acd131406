"""Shipping users' code to other processes, saving its state, and watching what it does."""
