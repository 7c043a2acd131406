"""From an LQ study's keys to its agents."""
