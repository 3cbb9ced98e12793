"""Seeded episodes of both families of games, with stored policies or others."""
