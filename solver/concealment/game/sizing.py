"""The memory and the precision that a concealment game needs."""

import math

from feint.solver.core import budget
from feint.solver.core.errors import InputError, TooLargeError
from feint.solver.core.places import Place
from feint.solver.core.settings import Settings
from feint.solver.core.units import format_bytes, format_count

MOST_ALPHA = 1e9  # play can last α steps, and each adds a rounding error of about 1e-14 α
BYTES_EACH = 975, 160, 245, 75  # of `memory_terms`; see benchmarks/fits/concealment_memory.py


def require_precision(place: Place, alpha: float | None) -> None:
    """Refuse to solve a game whose bounds double precision may not bring together."""
    if alpha is not None and alpha > MOST_ALPHA:
        raise InputError(
            f"{place}: alpha is {alpha:g}, and above {MOST_ALPHA:g} double precision cannot weigh "
            "single nats against it; lower it, or leave it out if the player must win for sure"
        )


def memory_terms(states: int, cells: int, entries: int) -> tuple[int, int, int, int]:
    """What RAM grows with. The last term is for buffers, which stop growing in a large game."""
    return states, cells, entries, min(cells, 400_000)


def bytes_needed(states: int, cells: int, entries: int) -> int:
    """About the most RAM that reading, solving and storing a game of this size takes."""
    terms = memory_terms(states, cells, entries)
    return sum(each * term for each, term in zip(BYTES_EACH, terms, strict=True))


def require_room(
    place: Place, states: int, cells: int, entries: int, ram: int | None = None
) -> None:
    """Refuse a game that would not fit in `ram`, the command's limit, or else what is free."""
    needed, allowed = bytes_needed(states, cells, entries), budget.current().ram
    ram = ram or (Settings().ram if allowed == math.inf else int(allowed))
    if needed > ram or max(cells, entries) >= 2**31:
        raise TooLargeError(
            f"{place}: with {format_count(states)} states and {format_count(cells)} pairs of "
            f"actions it needs about {format_bytes(needed)} of RAM, and {format_bytes(ram)} is "
            "allowed (--max-ram), for at most 2³¹ pairs; use a smaller game"
        )
