"""What an observer keeps of the past: the swarm paper's compression function φ (§4.1)."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from feint.solver.core.errors import InputError


@dataclass(frozen=True)
class Memory:
    """A user's own compression of the observation history.

    The memory starts as `initial`. After observation `o` at stage `t` it becomes
    `update(t, z, o)`, which may be any hashable value; the observer then guesses from that alone.
    In a swarm game `o` is `{edge: count}` over the stage's observed edges, named like `"A->B"`.
    In other games it is the observation's name.
    """

    name: str
    initial: Hashable
    update: Callable[[int, Any, Any], Hashable]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.update):
            raise InputError("Memory takes a name, an initial value and a function update(t, z, o)")
        try:
            hash(self.initial)
        except TypeError:
            raise InputError(
                f"memory {self.name!r}: the initial value {self.initial!r} is not hashable; "
                "use a number, a string or a tuple"
            ) from None
