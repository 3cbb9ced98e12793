"""The true game at any horizon, by bounds on the value of each belief."""
