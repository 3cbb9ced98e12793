"""`show`, `simulate`, `report` and `export`."""
