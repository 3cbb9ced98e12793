"""Newton's method on the perturbed Shapley equation."""
