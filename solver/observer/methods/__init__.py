"""The methods for observer games."""
