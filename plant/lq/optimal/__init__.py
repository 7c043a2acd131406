"""The optimal team for a known plant, and the reduction that keeps its cost per agent constant."""
