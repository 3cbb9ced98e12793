"""What can go wrong, by whose move it is next."""

import difflib
from collections.abc import Iterable


class FeintError(Exception):
    """The base of every error that feint raises on purpose."""


class InputError(FeintError, ValueError):
    """The game or a setting is wrong. The message gives the place, the value and the remedy."""


class TooLargeError(InputError):
    """The game would not fit in the memory allowed, and was refused before it was allocated."""


class SolverError(FeintError):
    """The input was fine, but the work failed."""


class WorkerLostError(SolverError):
    """A worker or its node died. The run can go on from a checkpoint."""


class VerificationError(FeintError):
    """Stored policies do not prove the bounds stored with them."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else the first few."""
    names = list(known)
    folded = {other.casefold(): other for other in names[:10_000]}
    if nearest := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f"did you mean {folded[nearest[0]]!r}?"
    return f"use one of {listing(names)}"


def listing(names: Iterable[str], most: int = 12) -> str:
    """Names for a message, cut short when they are many."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
