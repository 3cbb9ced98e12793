"""Observer games in the formats of other solvers."""
