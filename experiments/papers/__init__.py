"""Reproductions of the experiments in both papers."""
