"""The discrete-time algebraic Riccati equation. `solve` is the way in."""
