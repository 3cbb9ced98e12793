"""The search for the observer: cutting planes, on a thread of their own."""

import weakref
from threading import Event, Thread

from feint.solver.core import highs
from feint.solver.core.arrays import Floats
from feint.solver.observer.methods.flow.cut_program import (
    CutProgram,
    Groups,
    first_observers,
    own_cuts,
)
from feint.solver.observer.methods.flow.routes import Routes
from feint.solver.observer.methods.flow.separation import violated_cuts
from feint.solver.observer.swarm.cuts import CutObserver, Cuts
from feint.solver.observer.swarm.expanded import Prior

_MOST_ROUNDS = 30
_SLIGHT = 1e-4  # a share of the bound
_PATIENCE = 3  # rounds in a row that gain less than that, after which the search ends
_EXACT_UP_TO = 50_000  # columns; for more, crossover to a vertex costs more than it gains


class CuttingPlanes:
    """`best` is the least bound so far, with its observer. It is replaced whole."""

    def __init__(self, routes: Routes, prior: Prior) -> None:
        self.routes, self.prior, self.groups = routes, prior, Groups.of(routes.graph, prior)
        first = [(o.bound(routes.graph, prior), o) for o in first_observers(routes, self.groups)]
        self.best = min(first, key=lambda pair: pair[0])
        self.worst_play: tuple[Floats, Floats] | None = None  # of the last program
        self.finished = not routes.graph.weight.any()
        self._thread: Thread | None = None
        self._error: BaseException | None = None
        self._stop = Event()

    def offer(self, observer: CutObserver) -> None:
        if (bound := observer.bound(self.routes.graph, self.prior)) <= self.best[0]:
            self.best = bound, observer

    def run(self, owner: object, seconds: float) -> None:
        """Start, unless that has been done, and wait up to so long. It stops when `owner` goes."""
        if self._thread is None and not self.finished:
            self._thread = Thread(target=self._work, daemon=True)
            self._thread.start()
            weakref.finalize(owner, self.stop)
        if self._thread is not None:
            self._thread.join(seconds)
        if self._error is not None:
            raise self._error

    def stop(self) -> None:
        self._stop.set()
        if self._thread is not None:
            self._thread.join()

    def _work(self) -> None:
        try:
            self._rounds()
            self.finished = not self._stop.is_set()
        except BaseException as error:
            self._error = error

    def _rounds(self) -> None:
        cuts, idle = own_cuts(self.routes.graph), 0
        for _ in range(_MOST_ROUNDS):
            before, more = self.best[0], self._round(cuts)
            idle = idle + 1 if before - self.best[0] <= _SLIGHT * abs(before) else 0
            if more is None or not len(more.node) or idle == _PATIENCE:
                return
            cuts = cuts.joined(more)

    def _round(self, cuts: Cuts) -> Cuts | None:
        """Solve the program, and find cuts to add. None if HiGHS fails, or is stopped."""
        problem = CutProgram(self.routes, self.groups, cuts)
        program = problem.program()
        crossover = "on" if len(program.gain) <= _EXACT_UP_TO else "off"
        solver = highs.new_solver(solver="ipm", run_crossover=crossover, ipm_iteration_limit=300)
        highs.load(solver, program)
        for callback in (solver.cbIpmInterrupt, solver.cbSimplexInterrupt):
            callback.subscribe(lambda event: event.interrupt(self._stop.is_set()))
        solver.run()
        if self._stop.is_set() or (found := highs.optimum(solver)) is None:
            return None
        self.offer(problem.observer(found[1]))
        self.worst_play = problem.worst_play(found[0])
        return violated_cuts(self.routes.graph, *self.worst_play)
