"""Concealment games as users meet them: examples, solutions and studies of policies."""
