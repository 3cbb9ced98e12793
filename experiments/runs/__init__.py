"""One run from start to end, and the solution that it gives."""
