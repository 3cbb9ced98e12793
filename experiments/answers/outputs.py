"""Files and folders that appear whole or not at all, and never in place of another."""

from feint.tracking.atomic import drafted

__all__ = ["drafted"]
