"""How the plant and its agents trade messages."""
