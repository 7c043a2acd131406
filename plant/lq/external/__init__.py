"""Users' simulators, which move the state in place of the matrices. Each kind is an adapter to `Simulator`."""
