"""Fictitious play in occupancy form: the swarm paper's Algorithm 1.

Both players answer the other's average at once, and each answer joins its player's average with
equal weight. The observer's LP (P2)/(P4) is an argmin at each information set. The swarm's
LP (P1)/(P3) is solved by backward induction, or by HiGHS block by block.
"""

from typing import TYPE_CHECKING

from feint.solver.core.errors import SolverError
from feint.solver.core.hosts import Exchange
from feint.solver.observer.methods.explicit.solver import ExplicitSolver
from feint.solver.observer.sequence_form.devices import Pass
from feint.solver.observer.sequence_form.kernels import BACKWARD, EVALUATE
from feint.solver.observer.sequence_form.shard import Shard

if TYPE_CHECKING:
    from feint.solver.observer.sequence_form.programs import BlockProgram


class FictitiousShard(Shard):
    """`average` holds the sums of the best responses: uniform play while it is still zero."""

    def prepare(self) -> None:
        self.response = self.new_profile()
        self.programs: dict[tuple[int, int], BlockProgram] = {}

    def iterate(self, count: int, by_lp: bool, unit: float) -> Exchange[None]:
        for _ in range(count):
            yield from self._iterate(by_lp, unit)

    def _iterate(self, by_lp: bool, unit: float) -> Exchange[None]:
        yield from self.lower(self.average.swarm, self.response.observer, rounded=True)
        if by_lp:
            yield from self._respond_by_lp(unit)
        else:
            yield from self.upper(self.average.observer, self.response.swarm)
        yield from self.forward_pass(self.response.swarm, rounded=True, weight=1.0)
        self.add(self.response.observer, self.average.observer, keep=1.0)

    def _respond_by_lp(self, unit: float) -> Exchange[None]:
        from feint.solver.observer.sequence_form.programs import BlockProgram

        self.programs = self.programs or {
            block.memories: BlockProgram(self.slice, block, unit)
            for block in self.slice.blocks
            if block.memories[0] < block.memories[1]
        }
        policy, response = self.average.observer, self.response.swarm
        yield from self.respond([Pass(EVALUATE, 0, self.infosets)], policy, margin=0.0)
        for i, block in reversed(list(enumerate(self.slice.blocks))):
            if block.ghosts:
                yield from self.swap(i, forward=False)
            try:
                if block.memories in self.programs:
                    self.programs[block.memories].respond(self.value, response)
            except SolverError:  # induction finds a best response to payoffs of any size
                yield from self.respond([Pass(BACKWARD, *block.stages)], policy, response)


class FictitiousPlay(ExplicitSolver):
    shard = FictitiousShard

    def step(self) -> bool:
        if self.iterations >= 100:
            return self.batch(1, self._iterate)
        self._iterate(1)
        return True

    def _iterate(self, count: int) -> None:
        by_lp = self.problem.settings.best_response == "lp"
        self.host.run(FictitiousShard.iterate, count, by_lp, self.problem.model.unit)
        self.iterations += count
