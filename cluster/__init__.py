"""Starting Ray, and hosting workers on it."""
