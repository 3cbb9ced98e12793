"""One shard of the belief method: it sweeps for as long as that helps, a short step at a time."""

import math
from typing import NamedTuple

from feint.solver.core.hosts import Exchange
from feint.solver.core.loop import Bounds
from feint.solver.observer.controllers.nodes import with_opening
from feint.solver.observer.methods.belief.crew import Crew, Steps
from feint.solver.observer.methods.belief.search import Aims, Search
from feint.solver.observer.methods.belief.shapes import program_shapes
from feint.solver.observer.methods.belief.stage_bounds import NodeSets, Share
from feint.solver.observer.model import AT_FINEST_GAP, FINEST_GAP, Model

_IDLE = 4  # sweeps without progress, after which the programs are set up in another way
_PATIENCE = 10  # how many times longer the search goes on without progress while it finds beliefs


class Standing(NamedTuple):
    """Where the search is. All shards give the same."""

    bounds: Bounds
    sweeps: int
    stalled: str | None


class Shard:
    def __init__(
        self, rank: int, shards: int, model: Model, aims: Aims, seconds: float, threads: int = 1
    ) -> None:
        shapes = program_shapes(with_opening(model))
        self.model, self.crew = model, Crew(rank, shards, threads, shapes, seconds)
        self.search = Search(self.crew, shapes, model.unit, aims)
        self._units = {round(math.log10(model.unit))}  # the powers of ten that it has counted in
        self._stalled: str | None = None
        self._steps = self._sweeps()

    def standing(self) -> Standing:
        bounds = self.search.bounds
        return Standing(self.model.widen(*bounds.at_prior()), bounds.sweep, self._stalled)

    def advance(self) -> Exchange[Standing]:
        """Work until a sweep ends, or for a short time."""
        self.crew.begin_step()
        inbox = None
        while (outbox := self._steps.send(inbox)) is not None:
            inbox = yield outbox
        return self.standing()

    def finish(self) -> NodeSets:
        """Stop, keep only the best controllers, and give their first nodes."""
        self.crew.stop()
        self._steps.close()  # it refers to this shard, whose memory would wait for the collector
        bounds = self.search.bounds
        bounds.prune(bounds.to_answer())
        return bounds.roots()

    def lotteries(self, t: int) -> tuple[Share, Share]:
        """This shard's part of one stage's observer nodes, and of its swarm nodes."""
        stage = self.search.bounds.stages[t]
        return stage.own_observer, stage.own_swarm

    def _sweeps(self) -> Steps[None]:
        idle = 0.0
        while True:
            before = self.standing().bounds.gap
            yield from self.search.sweep()
            after = self.standing().bounds
            if after.gap < (1 - 1e-6) * before:
                idle = 0
            else:
                idle += 1 / _PATIENCE if self.search.explored else 1
            if after.relative_gap <= FINEST_GAP:
                self._stalled = AT_FINEST_GAP
            elif self.search.full or (self.search.crowded and idle > _IDLE / _PATIENCE):
                self._stalled = "its nodes fill the memory allowed; raise --max-ram"
            elif idle > _IDLE:
                idle = 0
                if not self._take_more_care():
                    self._stalled = "its linear programs are too inexact to improve the bounds"
            yield None

    def _take_more_care(self) -> bool:
        """Leave every program to HiGHS, and then count payoffs in each power of ten that may suit.

        Tolerances are absolute, so the programs may be blind to the payoffs that decide the gap.
        """
        if self.crew.tableau:
            self.crew.tableau = 0
            return True
        model, bounds = self.model, self.standing().bounds
        sizes = *map(abs, bounds), bounds.gap, model.unit * model.spread, model.smallest
        for unit in filter(None, sizes):
            if (power := round(math.log10(unit))) not in self._units:
                self._units.add(power)
                self.search.unit = unit
                return True
        return False
