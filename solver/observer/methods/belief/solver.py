"""The belief method as the driver sees it. The shards hold all nodes, and talk to each other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.core.hosts import Host
from feint.solver.core.loop import Bounds
from feint.solver.core.method import Solver
from feint.solver.observer.methods.belief import checkpoint
from feint.solver.observer.methods.belief.answer import BeliefAnswer
from feint.solver.observer.methods.belief.records import join
from feint.solver.observer.methods.belief.search import Aims
from feint.solver.observer.methods.belief.shard import Shard, Standing
from feint.solver.observer.methods.belief.stage_bounds import Share
from feint.solver.observer.model import Model
from feint.solver.observer.policies.pair import Pair


class BeliefSolver(Solver):
    """One iteration is one sweep."""

    def __init__(self, model: Model, aims: Aims, seconds: float, host: Host) -> None:
        self.model, self.host = model, host
        host.start(Shard, replace(model, names=()), aims, seconds)
        self._note(host.run(Shard.standing))

    def step(self) -> bool:
        before = self.iterations
        self._note(self.host.run(Shard.advance))
        return self.iterations > before

    def certify(self) -> Bounds:
        return self._bounds

    def answer(self, gather: bool) -> Pair:
        """Nodes come a stage at a time, since a worker's results are copied twice on their way."""
        roots, observer, swarm = self.host.run(Shard.finish)[0], [], []
        for t in range(len(self.model.stages) + 1):
            observers, swarms = zip(*self.host.run(Shard.lotteries, t), strict=True)
            observer.append(_in_order(observers))
            swarm.append(_in_order(swarms))
        return BeliefAnswer.of(self.model, observer, swarm, roots).pair()

    def save(self) -> Iterator[tuple[str, Floats]]:
        return checkpoint.save(self.host)

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        checkpoint.load(self.host, saved, iterations)
        self._note(self.host.run(Shard.standing))

    def _note(self, standings: Sequence[Standing]) -> None:
        self._bounds, self.iterations, self.stalled = standings[0]


def _in_order(shares: Sequence[Share]) -> Any:
    number, nodes = join(shares)
    return nodes.take(np.argsort(number)) if len(shares) > 1 else nodes
