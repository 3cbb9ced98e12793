"""The whole game as one linear program, which `SequenceForm.program` writes out.

HiGHS's tolerances are absolute, so it can fail, or end far from the optimum, where payoffs or
chances differ by many orders of magnitude. Each iteration tries one algorithm, for as long as the
certified gap stays open: both of HiGHS's, and then on a small game the simplex method in decimals.
"""

from collections.abc import Generator
from threading import Thread

import numpy as np

from feint.solver.core import highs
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import SolverError
from feint.solver.core.hosts import Host
from feint.solver.observer.methods.explicit.simplex import Tableau, TooDenseError
from feint.solver.observer.methods.explicit.solver import ExplicitSolver, Problem
from feint.solver.observer.model import MARGIN
from feint.solver.observer.policies.pair import Pair
from feint.solver.observer.sequence_form.programs import SequenceForm
from feint.solver.observer.sequence_form.shard import Shard

_PATIENCE = 0.2  # seconds between looks at the clock and at Ctrl-C
_MOST_FOR_DECIMALS = 20_000  # decisions and choices
_Attempt = Generator[str | None, None, None]  # None after each short step, then how it ended


class LinearShard(Shard):
    """Holds the whole game. An optimum becomes the candidate."""

    def launch(self, algorithm: str, unit: float, dearest: float) -> None:
        """HiGHS counts in `unit`, and is told that no move costs more than `dearest`."""
        by_highs = algorithm != "decimal"
        self.attempt = self._on_highs(algorithm, unit, dearest) if by_highs else self._in_decimals()

    def poll(self) -> str | None:
        """How the attempt ended, once it has."""
        return next(self.attempt)

    def cancel(self) -> None:
        self.attempt.close()

    def _on_highs(self, algorithm: str, unit: float, dearest: float) -> _Attempt:
        """HiGHS runs on a thread of its own, so that the run can stop at any time.

        It is not highspy's `startSolve`, which lets only one solver of the process run at once.
        """
        program = SequenceForm.of_slice(self.slice, self.prior, unit).program()
        np.maximum(program.gain, -dearest / unit, out=program.gain)
        solver = highs.new_solver(
            solver=algorithm,
            primal_feasibility_tolerance=1e-9,
            dual_feasibility_tolerance=1e-9,
            # On a badly scaled program, both algorithms can go round for ever.
            ipm_iteration_limit=1000,
            simplex_iteration_limit=min(100 * (len(program.gain) + len(program.low)), 2**31 - 1),
        )
        try:
            highs.load(solver, program)
        except SolverError:
            yield "HiGHS refused payoffs that differ so much in size"
            return
        del program
        solver.HandleUserInterrupt = True
        (thread := Thread(target=solver.run, daemon=True)).start()
        try:
            thread.join(_PATIENCE)
            while thread.is_alive():
                yield None
                thread.join(_PATIENCE)
        finally:
            solver.cancelSolve()  # type: ignore[no-untyped-call]
            thread.join()
        if (found := highs.optimum(solver)) is None:
            yield f"HiGHS ended with {solver.modelStatusToString(solver.getModelStatus())!r}"
            return
        self._propose_swarm(*found)
        self._propose_observer(*found)
        yield "HiGHS's optimum is no more exact than this"

    def _in_decimals(self) -> _Attempt:
        """Solve once for each player, with payoffs moved against it as its certificate will."""
        for propose, sign in ((self._propose_swarm, -1), (self._propose_observer, 1)):
            form = SequenceForm.of_slice(self.slice, self.prior, 1.0, margin=2 * sign * MARGIN)
            tableau = Tableau(form.program())
            try:
                yield from tableau.solve(_PATIENCE)
            except TooDenseError:
                yield "HiGHS is not exact enough, and the game is too large to solve in decimals"
                return
            propose(*tableau.optimum())
        yield "the policies are optimal, and the gap is float64's rounding of payoffs that cancel"

    def _propose_swarm(self, columns: Floats, duals: Floats) -> None:
        x = self.average.swarm
        x[:] = np.maximum(columns[: len(x)], 0)

    def _propose_observer(self, columns: Floats, duals: Floats) -> None:
        y = self.average.observer
        y[:] = np.maximum(duals[len(duals) - len(y) :], 0)


class LinearProgram(ExplicitSolver):
    """Until an algorithm ends, the bounds are those of uniform play.

    An algorithm's own progress cannot be saved: one that was cut short starts again.
    """

    shard, on_gpu = LinearShard, False

    def __init__(self, problem: Problem, host: Host) -> None:
        super().__init__(problem, host)
        # Simplex wins on trees, and interior point where memories merge over many stages.
        self._algorithms, self._running = ["simplex", "ipm"], False
        if problem.graph.span + 4 < len(problem.model.stages):
            self._algorithms.reverse()
        if host.run(_size)[0] <= _MOST_FOR_DECIMALS:
            self._algorithms.append("decimal")

    def step(self) -> bool:
        if not self._running:
            algorithm = self._algorithms[min(self.iterations, len(self._algorithms) - 1)]
            model = self.problem.model
            self.host.run(LinearShard.launch, algorithm, model.unit, model.prohibitive)
        ended = self.host.run(LinearShard.poll)[0]
        self._running = ended is None
        if ended:
            self.iterations += 1
            self.stalled = ended if self.iterations >= len(self._algorithms) else None
        return not self._running

    def answer(self, gather: bool) -> Pair:
        if self._running:
            self.host.run(LinearShard.cancel)
        return super().answer(gather)


def _size(shard: Shard) -> int:
    return sum(map(len, shard.average))
