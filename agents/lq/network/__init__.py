"""What joins the built-in agents of a network's unknown systems into one team."""
