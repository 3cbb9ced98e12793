"""A solver that runs methods one after another, and keeps each side's best policy.

The swarm's policy proves the lower bound and the observer's the upper, each whatever the other
side plays. So the two may come from different methods, and neither bound ever gets worse.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.loop import Bounds, iterate
from feint.solver.core.method import Method, Runtime, Solver
from feint.solver.observer.policies.pair import Pair

EXACT_GAP = 1e-9  # relative
_MOST_TO_FINISH = 20  # iterations


@dataclass(frozen=True, eq=False)
class _Retired:
    """A solver that has ended: its policies, their bounds, and its checkpoint."""

    name: str
    pair: Pair
    bounds: Bounds
    saved: dict[str, Floats]
    iterations: int


class Relay(Solver):
    """Turns to the next method when one stalls, and counts the iterations of all.

    `following(tried, bounds)` gives the next method, or None. It is asked only if the run goes on
    after a stall. `finisher()` gives the one that goes on once the gap is closed, or None.
    `named` gives a method by the name in a checkpoint. A method counts as stalled once it has run
    for `allowed(method)` seconds.
    """

    def __init__(
        self,
        first: Method,
        following: Callable[[Sequence[str], Bounds], Method | None],
        finisher: Callable[[], Method | None],
        named: Callable[[str], Method],
        allowed: Callable[[Method], float],
        runtime: Runtime,
    ) -> None:
        self._following, self._named, self._runtime = following, named, runtime
        self._allowed = allowed
        self._finisher: Callable[[], Method | None] = finisher
        self._swarm: _Retired | None = None  # while its lower bound beats the running solver's
        self._observer: _Retired | None = None  # the same for the upper bound
        self._reasons: dict[str, str] = {}  # why each earlier method stalled
        self.stalled: str | None = None
        self._start(first, spent=0)
        self.history, self._first = self._solver.history, self._name
        if self.history:
            self._finish()

    def step(self) -> bool:
        if not self._solver.stalled and time.perf_counter() < self._deadline:
            due = self._solver.step()
            self.iterations = self._spent + self._solver.iterations
            if due:
                self._finish()
            return due or bool(self._solver.stalled)
        reasons = self._reasons | {self._name: self._solver.stalled or "its time was up"}
        if (method := self._following(list(reasons), self.certify())) is None:
            self.stalled = "; ".join(f"with {name}, {why}" for name, why in reasons.items())
            return True
        self._retire()
        self._reasons = reasons
        self._start(method, spent=self.iterations)
        return self.iterations > self._spent

    def certify(self) -> Bounds:
        lower, upper = self._solver.certify()
        if self._swarm and self._swarm.bounds.lower <= lower:
            self._swarm = None
        if self._observer and self._observer.bounds.upper >= upper:
            self._observer = None
        return Bounds(
            self._swarm.bounds.lower if self._swarm else lower,
            self._observer.bounds.upper if self._observer else upper,
        )

    def sources(self) -> Sequence[str]:
        sides = self._swarm, self._observer
        return list(dict.fromkeys(kept.name if kept else self._name for kept in sides))

    def answer(self, gather: bool) -> Pair:
        pair = cast(Pair, self._solver.answer(gather))
        swarm, observer = (kept.pair if kept else pair for kept in (self._swarm, self._observer))
        return replace(pair, swarm=swarm.swarm, observer=observer.observer)

    def save(self) -> Iterator[tuple[str, Floats]]:
        """The running solver's own checkpoint, and those of the solvers kept."""
        yield from self._solver.save()
        kept = list(dict.fromkeys(filter(None, (self._swarm, self._observer))))
        yield "relay.reasons", np.array(list(self._reasons.items()))
        yield "relay.methods", np.array([*(old.name for old in kept), self._name])
        yield "relay.iterations", np.array([*(x.iterations for x in kept), self._solver.iterations])
        for i, old in enumerate(kept):
            yield from ((f"relay.{i}.{key}", array) for key, array in old.saved.items())

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        """Each solver that was kept is started again, proves its bounds, and retires."""
        *kept, last = map(str, saved.get("relay.methods", [self._first]))
        *counts, own = map(int, saved.get("relay.iterations", [iterations]))
        self._reasons = dict(np.asarray(saved.get("relay.reasons", [])).tolist())
        self._swarm = self._observer = None
        for i, (name, count) in enumerate(zip(kept, counts, strict=True)):
            prefix = f"relay.{i}."
            part = {key.removeprefix(prefix): saved[key] for key in saved if key.startswith(prefix)}
            self._resume(name, part, count, spent=0)
            self._retire()
        self._resume(last, saved, own, spent=iterations - own)
        self.iterations = iterations

    def _finish(self) -> None:
        """Once the gap asked for is closed, try briefly to close the rest, in this process."""
        runtime, bounds = self._runtime, self.certify()
        exact = replace(runtime.stopping, gap=EXACT_GAP)
        if not runtime.stopping.closed(bounds) or exact.closed(bounds):
            return
        method, self._finisher = self._finisher(), lambda: None
        if method is None or runtime.stopping.interrupted():
            return
        ended = self._retire()
        goes_on = method.plan.method == ended.name
        done = ended.iterations if goes_on else 0
        self._runtime = replace(runtime, host=runtime.local_host or runtime.host, stopping=exact)
        self._start(method, spent=self.iterations - done)
        if goes_on:
            self._solver.restore(ended.saved, done)
        iterate(self._solver, replace(exact, max_iterations=done + _MOST_TO_FINISH))
        self.iterations = self._spent + self._solver.iterations

    def _start(self, method: Method, spent: int) -> None:
        self._solver = method.start(replace(self._runtime, spent=spent))
        self._name, self._spent, self._ended = method.plan.method, spent, False
        self.iterations = spent + self._solver.iterations
        self._deadline: float = time.perf_counter() + self._allowed(method)

    def _resume(self, name: str, saved: Mapping[str, Floats], iterations: int, spent: int) -> None:
        if self._ended or (name, spent) != (self._name, self._spent):
            self._start(self._named(name), spent)
        self._solver.restore(saved, iterations)

    def _retire(self) -> _Retired:
        """End the running solver, and keep it for each side on which it is the best so far."""
        self.certify()  # which lets go of the sides that it has matched
        solver, self._ended = self._solver, True
        bounds, saved = solver.certify(), dict(solver.save())
        pair = cast(Pair, solver.answer(gather=True))
        retired = _Retired(self._name, pair, bounds, saved, solver.iterations)
        self._swarm, self._observer = self._swarm or retired, self._observer or retired
        return retired
