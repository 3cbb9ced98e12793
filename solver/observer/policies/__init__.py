"""Stored policies: how each form is verified, played and summarised."""
