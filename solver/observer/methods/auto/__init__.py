"""The default method, which chooses among the others."""
