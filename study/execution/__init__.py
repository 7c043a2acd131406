"""Preparing a study's arms, checking users' code, and running the batches."""
