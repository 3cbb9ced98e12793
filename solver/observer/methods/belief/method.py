"""The method that bounds the value of beliefs, and so solves the true game without its tree."""

from functools import cached_property
from typing import Any

from feint.solver.core.budget import Overhead
from feint.solver.core.method import Method, Plan, Runtime, Solver
from feint.solver.core.units import format_count
from feint.solver.observer.methods.belief.size import BeliefSize, belief_size
from feint.solver.observer.methods.sizing import ListingMethod

_COMFORTABLE = 2_000  # moves a stage
_WORTH_A_THREAD = 60  # columns of the largest program; see benchmarks/fits/threads.py
# Seconds for each of `terms`, on one core. benchmarks/fits/overhead.py measures them.
_RATES = (5e-4, 2.5e-3, 4e-8, 6e-7, 7e-8), (4.5e-4,), (3e-3, 8e-7)


class BeliefMethod(ListingMethod):
    name = "belief"

    @cached_property
    def programs(self) -> BeliefSize:
        return belief_size(self.game.model, self.sizing.brancher)

    @property
    def bytes(self) -> int:
        return self.sizing.with_tables(self.programs.bytes)

    def counts(self) -> tuple[dict[str, Any], str]:
        decisions, columns = self.programs.decisions, self.programs.columns
        return (
            {"decisions": decisions, "columns": columns, "estimated": False},
            f"beliefs instead of a tree, with {format_count(decisions)} decisions in programs of "
            f"up to {columns:,} moves",
        )

    def advice(self) -> list[str]:
        wide = max(len(stage.reward) for stage in self.game.model.stages) > _COMFORTABLE
        return [
            f"belief suits any horizon, and up to about {_COMFORTABLE:,} moves per stage"
            + ("; expect a gap to remain at this size" if wide else "")
        ]

    def offer(self, refused: Method) -> str | None:
        remedy = "the true game would fit with no --window or --method, by beliefs"
        return remedy if self.fits else None

    def terms(self) -> tuple[tuple[float, ...], ...]:
        """What the time to start, to finish and to write grows with."""
        stages, size = self.game.model.stages, self.programs
        moves = sum(len(stage.reward) for stage in stages)
        entries = size.distinct * sum(len(stage.chance) for stage in stages) / moves
        start = len(stages), len(set(stages)), size.decisions, size.distinct, entries
        return start, (len(stages),), (len(stages), moves)

    def prepare(self) -> Plan:
        # Its Python holds the GIL for about a third of the time, so a third thread gains little.
        threads = 2 if self.programs.columns >= _WORTH_A_THREAD else 1
        params = {"observer": str(self.sizing.recall)}
        return Plan(self.name, params, Overhead.at_rates(_RATES, self.terms()), threads)

    def start(self, runtime: Runtime) -> Solver:
        from feint.solver.observer.methods.belief.search import BeliefSearch  # which needs HiGHS

        return BeliefSearch(self.game.model, self.settings, runtime.host(self.plan))
