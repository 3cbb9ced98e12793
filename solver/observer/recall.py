"""Which observer a result is about."""

from dataclasses import dataclass
from typing import Self

from feint.solver.core.loop import Bounds


@dataclass(frozen=True)
class Recall:
    """An observer with a window, with a user's memory, or, with neither, with perfect recall."""

    window: int | None = None
    memory: str | None = None

    def __str__(self) -> str:
        if self.memory is not None:
            return f"memory {self.memory}"
        return "perfect recall" if self.window is None else f"window {self.window}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `str`."""
        kind, _, rest = text.partition(" ")
        if kind == "memory":
            return cls(memory=rest)
        if kind == "window" and int(rest) > 0:
            return cls(int(rest))
        if text != str(cls()):
            raise ValueError(f"unknown observer {text!r}")
        return cls()

    @property
    def limited(self) -> bool:
        return self != Recall()

    def meaning(self, bounds: Bounds, stages: int) -> list[str]:
        """What bounds for this observer prove."""
        lower, upper = bounds.text()
        if self.memory is None and (self.window or stages) >= stages:
            return [
                f"The swarm's policy earns at least {lower} against every observer, even one that "
                f"knows the policy and forgets nothing. The observer's policy holds every swarm to "
                f"at most {upper}."
            ]
        return [
            f"The swarm's policy earns at least {lower} against every observer limited to {self}. "
            f"The observer's policy holds every swarm to at most {upper}.",
            f"For the true game, where the observer forgets nothing, this is only an upper bound: "
            f"its value is at most {upper}.",
        ]
