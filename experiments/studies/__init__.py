"""`evaluate`, `learn` and `detect`."""
