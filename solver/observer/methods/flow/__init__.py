"""Bounds for large swarms from the time-expanded graph alone: no move is ever listed."""
