"""The general observer game: its model, and what its solutions have in common."""
