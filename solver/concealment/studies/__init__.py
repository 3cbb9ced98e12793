"""Detecting a hostile player, and learning an opponent."""
