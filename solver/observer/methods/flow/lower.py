"""The search for the swarm's policy: ever longer rounds of attempts on the workers."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from feint.solver.core.hosts import Host
from feint.solver.observer.methods.flow.mixture import Mixture, Packer
from feint.solver.observer.methods.flow.routes import Routes
from feint.solver.observer.methods.flow.scenarios import ScenarioTree
from feint.solver.observer.methods.flow.search import OVERHEAD, SLICE, FlowWorker, Proposer
from feint.solver.observer.swarm.expanded import Prior

_FIRST_STEPS = 600  # of twins
_STEPS_PER_LEG = 40  # beyond which another attempt gains more than a longer one
_GROWTH = 1.25
_FIRST_WORK = 10 * SLICE  # the most, since the first round is part of the start
_KEPT = 200  # trees that the mixture does not use
_KEPT_BYTES = 2**27


class TreeSearch:
    """`mixture` earns `bound`. `work` counts what all workers have done."""

    def __init__(self, routes: Routes, prior: Prior, host: Host, seed: int) -> None:
        self.routes, self.host, self.seed, self.packer = routes, host, seed, Packer(routes, prior)
        self.trees: dict[bytes, ScenarioTree] = {}  # the best for each set of start states
        self._proposer, self.mixture = Proposer(self.packer), self.packer.pack([])
        self.bound, self.rounds, self.work = self.mixture.earnings(routes), 0, 0
        host.start(FlowWorker, routes.graph)

    @property
    def longest(self) -> int:
        """The work of the longest attempt."""
        legs = len(self.routes.graph.tail)
        return 2 * legs * max(_STEPS_PER_LEG * legs, _FIRST_STEPS)

    def round(self) -> Iterator[None]:
        """Yields after each slice of work."""
        first = min(2 * len(self.routes.graph.tail) * _FIRST_STEPS, _FIRST_WORK)
        each = int(min(first * _GROWTH ** min(self.rounds, 100), self.longest))
        # Early rounds are short, so that a small game ends soon. Its rounds do not depend on the
        # number of workers; a large game's have one long attempt for each.
        count, size = min(2 * SLICE // (each + OVERHEAD), 12 << min(self.rounds, 8)), self.host.size
        count = count if count >= max(size, 8) else size * max(count // size, 1)
        rng = np.random.default_rng([self.seed, self.rounds])
        attempts = [
            self._proposer.attempt(self.mixture, each, self.rounds, rng) for _ in range(count)
        ]
        shares = pairwise(count * rank // size for rank in range(size + 1))
        self.host.deal(FlowWorker.begin, [attempts[first:end] for first, end in shares])
        while not all(self.host.run(FlowWorker.advance)):
            yield
        found = [tree for share in self.host.run(FlowWorker.found) for tree in share]
        if self._keep(found):
            self._mix()
        self.rounds += 1
        self.work += count * (each + OVERHEAD)

    def resume(self, mixture: Mixture, trees: Sequence[ScenarioTree]) -> None:
        """Go on from a checkpoint's mixture and trees."""
        self.mixture, self.bound, self.trees = mixture, mixture.earnings(self.routes), {}
        self._keep(trees)

    def _keep(self, trees: Sequence[ScenarioTree]) -> bool:
        """Keep those that are as good as the known ones, and say whether there were any."""
        surplus, graph, changed = self.packer.surplus, self.routes.graph, False
        for tree in trees:
            states, count = np.unique(tree.starts(graph), axis=0, return_counts=True)
            key = states.tobytes() + (count // np.gcd.reduce(count)).tobytes()
            known = self.trees.get(key, self.packer.plain)
            # A tree with more plays is harder to improve and to store, so it must earn more.
            margin = 1e-9 * tree.error * np.sign(len(tree.flows) - len(known.flows))
            if surplus(tree) >= surplus(known) + margin and surplus(tree) > 0:
                self.trees.pop(key, None)
                self.trees[key], changed = tree, True
        return changed

    def _mix(self) -> None:
        """Pack the prior again, and forget the oldest of the trees that go unused."""
        mixture = self.packer.pack(list(self.trees.values()))
        if (bound := mixture.earnings(self.routes)) >= self.bound:
            self.mixture, self.bound = mixture, bound
        used = set(map(id, self.mixture.trees))
        unused = [key for key, tree in self.trees.items() if id(tree) not in used]
        for key in unused[: -max(min(_KEPT, _KEPT_BYTES // (32 * len(self.routes.graph.tail))), 1)]:
            del self.trees[key]
