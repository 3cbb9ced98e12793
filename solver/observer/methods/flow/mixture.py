"""The swarm's policy: a mixture of scenario trees whose start states add up to the prior.

A tree also serves start states with more agents: the *spare* ones take their cheapest routes in
plain view, in every play alike. A *placement* is a tree with given spare agents. Its *surplus* is
what it earns beyond sending everyone along the cheapest routes, which is what the rest of the prior
does.

    maximise   Σ_j surplus_j mass_j
    such that  Σ_j mass_j × (the share of j's plays that start in s) ≤ prior(s)   for each state s.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from feint.solver.core import highs
from feint.solver.core.arrays import Floats, Ints, kernel, owners
from feint.solver.observer.methods.flow.routes import Routes
from feint.solver.observer.methods.flow.scenarios import ScenarioTree
from feint.solver.observer.swarm.expanded import Prior

_LARGEST_PROGRAM = 20_000  # placements; with more, the greedy packing loses little
_ROUNDING = 2.0**-42


class Mixture(NamedTuple):
    """The placements that have mass. The empty tree (all agents spare) takes the rest."""

    trees: Sequence[ScenarioTree]
    tree: Ints  # [placement]
    spare: Ints  # [placement, node of stage 0]
    mass: Floats  # [placement]

    def earnings(self, routes: Routes) -> float:
        """What it is sure to earn, rounded down."""
        error, cost = np.array([(tree.error, tree.cost) for tree in self.trees])[self.tree].T
        spare = self.spare @ routes.cost[: self.spare.shape[1]]
        sizes = self.mass @ (error + abs(cost) + abs(spare))
        return float(self.mass @ (error - cost - spare) - _ROUNDING * sizes)


class Packer:
    def __init__(self, routes: Routes, prior: Prior) -> None:
        self.routes, self.prior, graph = routes, prior, routes.graph
        nobody = np.zeros((1, len(graph.tail)), np.int32)
        self.plain = ScenarioTree.of(graph, nobody, np.zeros(0, np.int64))
        # A linear hash, so that the state with some agents more is found by adding theirs.
        self._hash = np.random.default_rng(0).integers(2**63, size=prior.states.shape[1]) | 1
        keys = prior.states @ self._hash
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def find(self, keys: Ints) -> Ints:
        """The start states with these hashes, or -1."""
        at = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return np.where(self._keys[at] == keys, self._order[at], -1)

    def holds(self, state: Ints) -> bool:
        return bool(self.find(state[None] @ self._hash)[0] >= 0)

    def surplus(self, tree: ScenarioTree) -> float:
        starts = tree.starts(self.routes.graph)
        return float(tree.error - tree.cost + (starts @ self.routes.cost[: starts.shape[1]]).mean())

    def pack(self, trees: Sequence[ScenarioTree]) -> Mixture:
        """The best mixture of these trees, or nearly."""
        graph, (states, probability) = self.routes.graph, self.prior
        trees = [*sorted(trees, key=self.surplus, reverse=True), self.plain]
        left, placed = probability.copy(), list[Ints]()
        while len(placed) < len(trees) and sum(map(len, placed)) <= _LARGEST_PROGRAM:
            placed.append(self._placements(trees[len(placed)], left))
        if len(states) > 1 and len(trees) > 2 and sum(map(len, placed)) <= _LARGEST_PROGRAM:
            parts = [_serve(placed, left, np.array([self.surplus(tree) for tree in trees]))]
        else:  # one tree at a time, since all their placements may not fit in memory
            parts = [
                _serve([self._placements(tree, left)], left, None, j)
                for j, tree in enumerate(trees)
                if left.any()
            ]
        tree, first, mass = map(np.concatenate, zip(*parts, strict=True))
        kept, index = np.unique(tree, return_inverse=True)
        own = np.array([trees[j].starts(graph)[0] for j in kept])
        return Mixture([trees[j] for j in kept], index, states[first] - own[index], mass)

    def _placements(self, tree: ScenarioTree, left: Floats) -> Ints:
        """[placement, play] the start states of a tree with any spare agents, where mass is left.

        The fullest come first, so that greedy packing gives them to the best trees.
        """
        starts, states = tree.starts(self.routes.graph), self.prior.states[left > 0]
        roomy = states[(states >= starts[0]).all(axis=1)]
        found = self.find((roomy @ self._hash)[:, None] + (starts - starts[0]) @ self._hash)
        return found[((found >= 0) & (left[found] > 0)).all(axis=1)][::-1]


def _serve(
    placed: list[Ints], left: Floats, surplus: Floats | None, first_tree: int = 0
) -> tuple[Ints, Ints, Floats]:
    """Share out the mass that is `left`: by the program if there is a surplus, and else greedily.

    For each placement that gets some, this gives its tree, its first play's state, and its mass.
    """
    tree = owners(np.array([len(rows) for rows in placed]))
    plays = np.array([rows.shape[1] for rows in placed])[tree]
    state = np.concatenate([rows.ravel() for rows in placed])
    usage = sparse.csc_array(
        (1 / plays.repeat(plays), (state, owners(plays))), (len(left), len(tree))
    )
    wanted = np.full(len(tree), np.inf)
    if surplus is not None:
        wanted = _optimum(usage, surplus[tree] / surplus[tree].max(), left)
    mass = _fill(usage.indptr, usage.indices, usage.data, wanted, left)
    used = np.flatnonzero(mass)
    return first_tree + tree[used], state[(np.cumsum(plays) - plays)[used]], mass[used]


def _optimum(usage: sparse.csc_array, surplus: Floats, probability: Floats) -> Floats:
    """The program's masses. Placements that it leaves out may take what rounding leaves."""
    solver, scale = highs.new_solver(), probability.max()
    program = highs.Program(
        gain=surplus,
        floor=np.zeros(len(surplus)),
        low=np.full(len(probability), -np.inf),
        high=probability / scale,
        start=usage.indptr,
        row=usage.indices,
        value=usage.data,
    )
    highs.load(solver, program)
    solver.run()
    if (found := highs.optimum(solver)) is None:
        return np.full(len(surplus), np.inf)
    return np.where(surplus > 0, found[0] * scale * (1 + 1e-9), np.inf)


@kernel
def _fill(start: Ints, state: Ints, share: Floats, wanted: Floats, left: Floats) -> Floats:
    """Give each placement in turn what it wants, as far as its states have mass `left`."""
    mass, before = np.zeros(len(wanted)), left.copy()
    for j in range(len(wanted)):
        most = wanted[j]
        for k in range(start[j], start[j + 1]):
            most = min(most, left[state[k]] / share[k])
        if most > 0:
            mass[j] = most
            for k in range(start[j], start[j + 1]):
                rest = left[state[k]] - most * share[k]
                left[state[k]] = rest if rest > 2.0**-50 * before[state[k]] else 0.0
    return mass
