"""Both searches as one solver. An iteration is a round of attempts on the swarm's policy."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from feint.solver.core.arrays import Floats, Ragged
from feint.solver.core.hosts import Host
from feint.solver.core.loop import Bounds
from feint.solver.core.method import Solver
from feint.solver.core.settings import Settings
from feint.solver.observer.methods.flow.answer import swarm_side
from feint.solver.observer.methods.flow.lower import TreeSearch
from feint.solver.observer.methods.flow.mixture import Mixture
from feint.solver.observer.methods.flow.routes import Routes
from feint.solver.observer.methods.flow.scenarios import ScenarioTree
from feint.solver.observer.methods.flow.upper import CuttingPlanes
from feint.solver.observer.model import AT_FINEST_GAP, FINEST_GAP
from feint.solver.observer.policies.cuts import cuts_side
from feint.solver.observer.policies.pair import Pair
from feint.solver.observer.recall import Recall
from feint.solver.observer.swarm.cuts import CutObserver, Cuts
from feint.solver.observer.swarm.game import SwarmGame

_WAIT = 0.2  # seconds between looks at the clock and at Ctrl-C
_QUICK = 3000  # legs, up to which the cuts are found first, so that a run can be repeated
_PROGRESS = 0.005  # the least share of the gap that counts as a gain
# The search has stalled once the work since its last gain passes all three of these limits.
_PATIENCE = 3  # times the work up to that gain
_ATTEMPTS = 150  # of its longest attempts
_PER_LEG, _ENOUGH = 2e7, 2e9  # work for each leg, and the most in all
_NO_PROGRESS = (
    "no further cut helps the observer, and the search for the swarm has stopped finding better "
    "policies, so more time is unlikely to help"
)


class FlowSearch(Solver):
    """With `most_work`, it stalls after that much at the latest."""

    def __init__(
        self, game: SwarmGame, settings: Settings, host: Host, most_work: float = math.inf
    ) -> None:
        self.game, self.routes, self.most_work = game, Routes(game.expanded), most_work
        self.cuts = CuttingPlanes(self.routes, game.starts)
        self.trees = TreeSearch(self.routes, game.starts, host, settings.seed)
        self.iterations = 0
        self.stalled: str | None = None
        self._round: Iterator[None] | None = None
        for _ in self.trees.round():  # it is short, and spares any run a trivial bound
            pass
        self._mark = self.trees.bound, 0  # the lower bound and the work at the last gain

    def step(self) -> bool:
        upper, idle = self.cuts.best[0], self._idle()
        if not self.cuts.finished:
            first = len(self.routes.graph.tail) <= _QUICK
            self.cuts.run(self, _WAIT * (first or idle))
            if first or idle:
                return self.cuts.finished and self.cuts.best[0] < upper
        elif (finest := self.certify().relative_gap <= 10 * FINEST_GAP) or idle:
            self.stalled = AT_FINEST_GAP if finest else _NO_PROGRESS
            return True
        self._round = self._round or self.trees.round()
        if next(self._round, True) is None:
            return self.cuts.best[0] < upper
        self._round, self.iterations = None, self.iterations + 1
        if self.trees.bound - self._mark[0] > _PROGRESS * (upper - self._mark[0]):
            self._mark = self.trees.bound, self.trees.work
        return True

    def _idle(self) -> bool:
        work, then = self.trees.work, self._mark[1]
        least = min(_PER_LEG * len(self.routes.graph.tail), _ENOUGH)
        patience = max(_PATIENCE * then, _ATTEMPTS * self.trees.longest, least)
        return work - then > patience or work >= self.most_work

    def certify(self) -> Bounds:
        self._certified = self.cuts.best  # its thread may go on to a better one
        return Bounds(self.trees.bound, self._certified[0])

    def answer(self, gather: bool) -> Pair:
        self.cuts.stop()
        swarm = swarm_side(self.game, self.routes, self.trees.mixture, self.cuts.worst_play)
        return Pair(swarm, cuts_side(self.game, self._certified[1]), Recall())

    def save(self) -> Iterator[tuple[str, Floats]]:
        search, finished = self.trees, self.cuts.finished
        mixture, (cuts, share, ignored, potentials) = search.mixture, self.cuts.best[1]
        used = set(map(id, mixture.trees))
        trees = [*mixture.trees, *(tree for tree in search.trees.values() if id(tree) not in used)]
        arrays = {
            "progress": np.array([search.rounds, search.work, *self._mark, finished]),
            "trees.plays": np.array([len(tree.flows) for tree in trees]),
            "trees.flows": np.concatenate([tree.flows for tree in trees]),
            "trees.reveal": np.concatenate([[0, *tree.reveal] for tree in trees]),
            "mixture.tree": mixture.tree,
            "mixture.spare": mixture.spare,
            "mixture.mass": mixture.mass,
            "cuts.node": cuts.node,
            "cuts.start": cuts.legs.start,
            "cuts.legs": cuts.legs.items,
            "cuts.adds": cuts.adds,
            "cuts.share": share,
            "cuts.ignored": ignored,
            "potentials": potentials,
        }
        return iter(arrays.items())

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        """The cuts are searched again unless that had finished. The round under way is repeated."""
        search, ends = self.trees, np.cumsum(saved["trees.plays"])[:-1]
        rounds, work, bound, then, finished = saved["progress"].tolist()
        parts = (np.split(saved[key], ends) for key in ("trees.flows", "trees.reveal"))
        trees = [
            ScenarioTree.of(self.routes.graph, flows, reveal[1:])
            for flows, reveal in zip(*parts, strict=True)
        ]
        tree, spare, mass = (saved[f"mixture.{key}"] for key in ("tree", "spare", "mass"))
        search.resume(Mixture(trees[: tree.max() + 1], tree, spare, mass), trees)
        legs = Ragged(saved["cuts.start"], saved["cuts.legs"])
        cuts = Cuts(saved["cuts.node"], legs, saved["cuts.adds"])
        self.cuts.offer(
            CutObserver(cuts, saved["cuts.share"], saved["cuts.ignored"], saved["potentials"])
        )
        search.rounds, search.work, self._mark = int(rounds), int(work), (bound, int(then))
        self.iterations, self.cuts.finished = iterations, bool(finished)
