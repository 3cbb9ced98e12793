"""The method that bounds the value of beliefs, and so solves the true game without its tree."""

import math
from functools import cached_property
from typing import Any

from feint.solver.core.budget import Overhead
from feint.solver.core.footprint import Footprint
from feint.solver.core.method import Method, Plan, Runtime, Solver
from feint.solver.core.teams import TeamHost
from feint.solver.core.units import format_count
from feint.solver.observer.methods.belief.size import BeliefSize, belief_size
from feint.solver.observer.methods.sizing import ListingMethod

_COMFORTABLE = 2_000  # moves a stage
_NODE_BYTES = 400 * 2**20  # in a run of up to ten minutes
_MOST_THREADS = 32  # a stage with little work is cut into fewer jobs, so spare threads only sleep
# Seconds for each of `terms`, on one core. benchmarks/fits/overhead.py measures them.
_RATES = (5e-4, 2.5e-3, 4e-8, 6e-7, 7e-8), (4.5e-4,), (3e-3, 8e-7)


class BeliefMethod(ListingMethod):
    name = "belief"

    @cached_property
    def programs(self) -> BeliefSize:
        return belief_size(self.game.model, self.sizing.brancher)

    @cached_property
    def _room(self) -> int:
        """The bytes that nodes may take: what fits, and without `--max-ram` by the time limit."""
        settings, ram = self.settings, self.sizing.ram
        room = min(
            ram, math.inf if settings.max_ram else _NODE_BYTES * max(settings.seconds / 600, 1)
        )
        while room > self.programs.sweep and self._footprint(room).shortage(settings, ram):
            room *= 0.9
        return int(room)

    def _footprint(self, room: float) -> Footprint:
        """Every worker knows what all nodes prove, which is up to about a third of their bytes."""
        programs, nodes = self.programs.bytes, self.programs.nodes(room)
        alone, copied = (self.sizing.with_tables(programs + n) for n in (nodes, nodes // 3))
        return Footprint(alone, self.sizing.workers, copied, divided=nodes - nodes // 3)

    @property
    def footprint(self) -> Footprint:
        return self._footprint(self._room)

    @property
    def bytes(self) -> int:
        return self.footprint.alone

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
        params = {"observer": str(self.sizing.recall)}
        overhead = Overhead.at_rates(_RATES, self.terms())
        return Plan(self.name, params, overhead, useful_threads=_MOST_THREADS, local=TeamHost)

    def start(self, runtime: Runtime) -> Solver:
        from feint.solver.observer.methods.belief.search import Aims  # these need HiGHS
        from feint.solver.observer.methods.belief.solver import BeliefSolver

        aims = Aims(gap=self.settings.gap, seed=self.settings.seed, room=self._room)
        return BeliefSolver(self.game.model, aims, self.settings.seconds, runtime.host(self.plan))
