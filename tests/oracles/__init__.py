"""Slow, plain solvers that share no code with feint, and random games for them."""
