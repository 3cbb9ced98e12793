"""The search for a set of sensors: greedy first, and then among all sets of that size.

Greedy choice can miss sensors that pay only together, such as one on each of two side streets. So
the search goes on to the sets that the ledger cannot rule out. Each solve adds a swarm policy,
which rules out more of them. This is Benders' decomposition, as used for network interdiction.

Sets are compared by their upper bounds, which is what the observer can be promised. The lower
bounds of flow are often too loose to rule a set out. So the search follows a second ledger, the
*guide*, which also holds flow's estimates of how far its upper bound could fall. Those decide only
what to solve, and never enter an interval.

Trials go in batches whose sizes do not depend on the number of workers, so neither does the plan.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

from feint.solver.core.errors import FeintError
from feint.solver.core.loop import Bounds, Status
from feint.solver.observer.placing.ledger import Chosen, Ledger
from feint.solver.observer.placing.trial import Finding, SensorTrial
from feint.solver.observer.swarm.sensors import Sensor

RANKED = 10  # candidates that are solved in full before bounds may skip one in the first step
TRIES, TRIES_IF_EXACT = 40, 500  # sets to solve after the greedy one
_BATCH = 4
_GREEDY, _SETS, _ORDER = 0.6, 0.8, 0.9  # the shares of the time by which these are to end

# Runs trials until a time on the clock of time.perf_counter. One that never began is left out.
Runner = Callable[[Sequence[SensorTrial], float], Iterable[tuple[int, Finding | FeintError]]]


class SensorSearch:
    """`plan` is the best so far, in the order in which to add its sensors."""

    def __init__(
        self,
        candidates: Sequence[Sensor],
        gap: float,
        run: Runner,
        interrupted: Callable[[], bool],
    ) -> None:
        self.candidates, self.gap, self.ledger = candidates, gap, Ledger(candidates)
        self._guide = Ledger(candidates)
        self._run, self._interrupted = run, interrupted
        self.plan: list[int] = []
        self.greedy = Chosen()
        self.findings: list[tuple[Chosen, Finding]] = []
        self.failures: dict[Chosen, FeintError] = {}
        self.hurried = False  # whether the time limit has cut anything short
        self._done: set[Chosen] = set()  # another trial would prove no more

    def run(self, budget: int, tries: int | None, seconds: float) -> Iterator[str]:
        """Yields a line on each advance."""
        began, everything = time.perf_counter(), Chosen(range(len(self.candidates)))

        def until(share: float, parts_left: int = 1) -> float:
            """Early parts need more trials, and what a part leaves goes to the later ones."""
            now = time.perf_counter()
            return now + (began + share * seconds - now) * 2 / (parts_left + 1)

        self._solve([Chosen()], until(_GREEDY, 2 * budget + 2))
        if Chosen() in self.failures:
            raise self.failures[Chosen()]
        yield self._line("as it is", Chosen())
        self._solve([everything], until(_GREEDY, 2 * budget + 2))
        for left in range(budget, 0, -1):
            best = self._best_next(self.plan, everything, until(_GREEDY, left))
            if self._interrupted():
                return
            self.plan.append(best)
            self.greedy = Chosen(self.plan)
            yield self._line(f"+ {self.candidates[best].name}", self.greedy)
        if tries is None:
            tries = TRIES if any(x.leaves_gap for _, x in self.findings) else TRIES_IF_EXACT
        chosen = self.greedy
        for chosen in self._better_sets(self.greedy, tries, until(_SETS)):
            yield self._line(f"another set of {budget}", chosen)
        if chosen != self.greedy:
            self.plan = []
            for left in range(budget, 0, -1):
                self.plan.append(self._best_next(self.plan, chosen, until(_ORDER, left)))
        steps = (Chosen(self.plan[:k]) for k in range(budget))  # the caller solves the last
        loose = [x for x in steps if not self.is_tight(self.ledger.bounds(x))]
        self._solve(loose, until(1), thorough=True)

    def is_tight(self, bounds: Bounds) -> bool:
        return bounds.lower >= self.cutoff(bounds.upper)

    def cutoff(self, upper: float) -> float:
        """A set whose lower bound is this high cannot beat `upper` by more than the gap."""
        return upper - self.gap * abs(upper) - 1e-9 if math.isfinite(upper) else upper

    def _best_next(self, plan: Sequence[int], among: Chosen, until: float) -> int:
        """The candidate that proves the least upper bound. Of equals, the most promising."""
        ledger, sets = self._guide, {c: Chosen([*plan, c]) for c in sorted(among - set(plan))}
        order = sorted(sets, key=lambda c: ledger.lower(sets[c]))
        ranked = min(RANKED, len(sets)) if not plan else 1
        for batch in count():
            bounds = {sets[c]: ledger.bounds(sets[c]) for c in order}
            cutoff = self.cutoff(sorted(x.upper for x in bounds.values())[ranked - 1])
            wanted = [
                chosen
                for chosen, known in bounds.items()
                if known.lower < cutoff and chosen not in self._done and not self.is_tight(known)
            ]
            wanted.sort(key=ledger.lower)
            if not self._solve(wanted[: _BATCH << batch // 2], until, cutoff):
                break
        order = [c for c in order if sets[c] not in self.failures] or order
        uppers = {c: ledger.bounds(sets[c]).upper for c in order}
        return next(c for c in order if self.cutoff(uppers[c]) <= min(uppers.values()))

    def _better_sets(self, best: Chosen, tries: int, until: float) -> Iterator[Chosen]:
        """Try the sets with the least lower bounds: of all, and of those one swap from the best."""
        ledger, others, tried = self._guide, set(range(len(self.candidates))), 0
        while size := min(max(_BATCH, tried // 16 * 2), tries - tried):
            cutoff = self.cutoff(ledger.bounds(best).upper)
            swaps = (best - {old} | {new} for old in sorted(best) for new in sorted(others - best))
            near = {x: ledger.lower(x) for x in swaps if x not in self._done}
            batch = sorted((x for x in near if near[x] < cutoff), key=near.__getitem__)[: size // 2]
            batch += ledger.least(len(best), cutoff, self._done | {*batch}, size - len(batch))[0]
            if not self._solve(batch, until, cutoff):
                return
            tried += len(batch)
            winner = min(batch, key=lambda chosen: ledger.bounds(chosen).upper)
            if ledger.bounds(winner).upper < cutoff:
                yield (best := winner)

    def _solve(
        self, sets: Sequence[Chosen], until: float, cutoff: float = math.inf, thorough: bool = False
    ) -> bool:
        """Run a batch, and say whether there was one and the search may go on."""
        if not sets or (self.findings and self._interrupted()):
            return False
        if self.findings and time.perf_counter() >= until:
            self.hurried = True
            return False
        edges = (frozenset(x for c in chosen for x in self.candidates[c].edges) for chosen in sets)
        results = dict(self._run([SensorTrial(x, cutoff, thorough) for x in edges], until))
        for index, result in sorted(results.items()):
            chosen = sets[index]
            if isinstance(result, FeintError):
                self.failures[chosen] = result
            else:
                self._record(chosen, result)
            if isinstance(result, FeintError) or result.status != Status.INTERRUPTED:
                self._done.add(chosen)
        self.hurried |= len(results) < len(sets) and not self._interrupted()
        return True

    def _record(self, chosen: Chosen, finding: Finding) -> None:
        bounds = finding.bounds
        self.findings.append((chosen, finding))
        self.hurried |= finding.status == Status.TIME_LIMIT
        for ledger in self.ledger, self._guide:
            ledger.record(chosen, bounds, finding.losses)
        if finding.likely is not None and finding.status != Status.TIME_LIMIT:
            self._guide.record(chosen, Bounds(bounds.upper, bounds.upper), finding.likely)

    def _line(self, what: str, chosen: Chosen) -> str:
        lower, upper = self.ledger.bounds(chosen).text()
        return f"{what}: [{lower}, {upper}], after solve {len(self.findings):,}"
