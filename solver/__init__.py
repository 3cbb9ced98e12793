"""Games, their files, and all numerics."""
