"""The whole game as one linear program on HiGHS. Its duals are the observer's policy."""

from collections.abc import Mapping

import numpy as np

from feint.solver import highs
from feint.solver.arrays import Floats
from feint.solver.errors import SolverError
from feint.solver.explicit.answer import ExplicitAnswer
from feint.solver.explicit.method import ExplicitMethod
from feint.solver.explicit.programs import game_program
from feint.solver.explicit.shard import Shard

_PATIENCE = 0.2  # seconds between looks at the clock and at Ctrl-C


class LinearShard(Shard):
    """Holds the whole game, and runs HiGHS on a thread so that the run can stop at any time."""

    def launch(self, algorithm: str, unit: float) -> None:
        self.solver = highs.new_solver(
            solver=algorithm, primal_feasibility_tolerance=1e-9, dual_feasibility_tolerance=1e-9
        )
        highs.load(self.solver, game_program(self.slice, self.prior, unit))
        self.solver.HandleUserInterrupt = True
        self.thread = self.solver.startSolve()

    def poll(self) -> str | None:
        """How HiGHS ended, once it has. An optimum becomes the candidate."""
        self.thread.join(_PATIENCE)
        if self.thread.is_alive():
            return None
        if (found := highs.optimum(self.solver)) is not None:
            (occupancy, duals), (swarm, observer) = found, self.average
            swarm[:] = np.maximum(occupancy[: len(swarm)], 0)
            observer[:] = np.maximum(duals[len(duals) - len(observer) :], 0)
        return str(self.solver.getModelStatus().name)

    def cancel(self) -> None:
        self.solver.cancelSolve()  # type: ignore[no-untyped-call]
        self.thread.join()


class LinearProgram(ExplicitMethod):
    """One iteration is the whole solve. Until it ends, the bounds are those of uniform play."""

    shard = LinearShard
    _tried = 0
    _running = False

    def step(self) -> bool:
        # Simplex wins on trees, and interior point where memories merge over many stages.
        algorithms = ["simplex", "ipm"]
        if self.problem.skeleton.span + 4 < len(self.problem.model.stages):
            algorithms.reverse()
        if not self._running:
            self.host.run(LinearShard.launch, algorithms[self._tried], self.problem.model.unit)
            self._tried += 1
        ended = self.host.run(LinearShard.poll)[0]
        self._running = ended is None
        if ended == "kOptimal":
            self.iterations, self.stalled = 1, "HiGHS has finished"
        elif ended and self._tried == len(algorithms):
            raise SolverError(f"HiGHS ended with {ended}; --method regret needs no linear program")
        return self.stalled is not None

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        """HiGHS's own progress cannot be saved: a solve that was cut short starts again."""
        super().restore(saved, iterations)
        self.stalled = "HiGHS has finished" if iterations else None

    def answer(self, gather: bool) -> ExplicitAnswer:
        if self._running:
            self.host.run(LinearShard.cancel)
        return super().answer(gather)
