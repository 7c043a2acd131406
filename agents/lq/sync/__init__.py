"""Ways in which agents stay in step, beyond sharing a seed."""
