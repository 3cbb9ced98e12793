"""Finite-state controllers as arrays, and the bounds that they prove."""
