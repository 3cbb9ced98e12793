"""A solver that goes on with another method when one stalls, and keeps the bounds that it has."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.game import Answer, Solver
from feint.solver.core.loop import Bounds, Stopping

_BEST = ".best."  # in the names of saved arrays that hold the policies behind the bounds


class _Shelved(NamedTuple):
    """A method that has stalled, as its checkpoint."""

    method: str
    saved: dict[str, Floats]
    iterations: int
    bounds: Bounds


class Fallback:
    """Runs one method at a time, and counts the iterations of all.

    A method that stores its policies as the one before did starts from that one's best. Otherwise
    the earlier method's bounds and policies are the answer until the later one does better.
    """

    def __init__(
        self,
        first: str,
        start: Callable[[str, int], Solver],
        following: Callable[[str, Bounds], str | None],
        stopping: Stopping,
    ) -> None:
        """`start` takes a method and the iterations spent before it. `following` gives the method
        to try after one that stalled with these bounds."""
        self._start, self._following, self._stopping = start, following, stopping
        self._running, self._spent, self._solver = first, 0, start(first, 0)
        self._shelved: _Shelved | None = None  # while it has the better bounds
        self._reasons: list[str] = []
        self.iterations = 0
        self.stalled: str | None = None

    @property
    def method(self) -> str:
        """The method whose policies prove the bounds."""
        return self._shelved.method if self._shelved else self._running

    def step(self) -> bool:
        if self._solver.stalled and (method := self._following(self._running, self.certify())):
            self._turn_to(method)
            return False
        due = self._solver.step()
        self.iterations = self._spent + self._solver.iterations
        return due or bool(self._solver.stalled)

    def certify(self) -> Bounds:
        bounds, reason = self._solver.certify(), self._solver.stalled
        if self._shelved:
            before = self._shelved.bounds
            inside = before.lower <= bounds.lower and bounds.upper <= before.upper
            if inside or self._stopping.closed(bounds) or (reason and bounds.gap < before.gap):
                self._shelved = None
            else:
                bounds = before
        if reason and not self._following(self._running, bounds):
            self.stalled = "; ".join([*self._reasons, f"with {self._running}, {reason}"])
        return bounds

    def save(self) -> Iterator[tuple[str, Floats]]:
        shelved = self._shelved
        yield "fallback.method", np.array(self.method)
        yield "fallback.iterations", np.array((shelved or self._solver).iterations)
        yield from shelved.saved.items() if shelved else self._solver.save()

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        """A method's own checkpoint is taken for one of the first method."""
        method = str(saved.get("fallback.method", self._running))
        own = int(saved.get("fallback.iterations", iterations))
        self.iterations, self._spent = iterations, iterations - own
        if method != self._running:
            self._running, self._solver = method, self._start(method, self._spent)
        self._solver.restore(saved, own)

    def answer(self, gather: bool) -> Answer:
        if shelved := self._shelved:
            self._solver.answer(gather=False)  # which ends it
            self._solver = self._start(shelved.method, 0)
            self._solver.restore(shelved.saved, shelved.iterations)
        return self._solver.answer(gather)

    def _turn_to(self, method: str) -> None:
        old = self._solver
        self._reasons.append(f"with {self._running}, {old.stalled}")
        self._shelved = self._shelved or _Shelved(
            self._running, dict(old.save()), old.iterations, old.certify()
        )
        self._running, self._spent = method, self.iterations
        self._solver = self._start(method, self._spent)
        best = {key: array for key, array in self._shelved.saved.items() if _BEST in key}
        if best and best.keys() <= (fresh := dict(self._solver.save())).keys():
            self._solver.restore(fresh | best, 0)
            self._shelved = None
