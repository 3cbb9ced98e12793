"""Stationary policies: their play, their proofs and their tables."""
