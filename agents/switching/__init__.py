"""Drivers, and the switchers that learn which of them should have control."""
