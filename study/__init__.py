"""Decentralized learning control, with each agent in its own process."""
