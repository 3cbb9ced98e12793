"""One shard's bounds of all stages: their first nodes, adding new ones, and pruning."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged
from feint.solver.observer.controllers.distributions import NONE, ONLY, Distributions
from feint.solver.observer.controllers.nodes import (
    NO_VALUES,
    ObserverNodes,
    SwarmNodes,
    lower_values,
)
from feint.solver.observer.methods.belief.crossing import crossed_alpha_vectors
from feint.solver.observer.methods.belief.records import take
from feint.solver.observer.methods.belief.shapes import ProgramShapes
from feint.solver.observer.methods.belief.stage_bounds import (
    AlphaVectors,
    NodeSets,
    Share,
    StageBounds,
    SwarmValues,
    best_of_each,
    without_repeats,
)


class ValueBounds:
    """stages[0] is the opening. The last is after the game, and has one node that is worth 0.

    The shard of rank 0 holds the lotteries that every shard can work out.
    """

    def __init__(self, shapes: Sequence[ProgramShapes], rank: int) -> None:
        self.shapes, self.rank, self.sweep = shapes, rank, 0
        self.stages = [_after_the_game()]
        for each in reversed(shapes):
            ahead = self.stages[-1]
            fallback = fallback_node(each, np.zeros(each.next_supports.rows, np.int64))
            observer = value_observer(each, fallback, fallback, ahead, ONLY - 1)
            revealed, cell = _revealed(each, ahead)
            swarm = value_swarm(each, revealed, ahead, cell, np.full(len(cell), -1))
            shares = Share(ONLY.copy(), fallback), Share(np.arange(len(cell)), revealed)
            if rank:
                shares = take(shares[0], NONE), take(shares[1], NONE)
            self.stages.append(StageBounds(observer, swarm, *shares))
        self.stages.reverse()

    @property
    def bytes(self) -> int:
        return sum(stage.bytes for stage in self.stages)

    def at_prior(self) -> tuple[float, float]:
        """The lower and the upper bound on the game's value."""
        return self.stages[0].swarm.lower.value.max(), self.stages[0].observer.alpha.min()

    def roots(self) -> NodeSets:
        """The first node of each player's best controller."""
        alpha, lower = self.stages[0].observer.alpha[::-1], self.stages[0].swarm.lower.value[::-1]
        return NodeSets(
            len(alpha) - 1 - alpha.argmin(0), len(lower) - 1 - lower.argmax(0, keepdims=True)
        )

    def best(self) -> list[NodeSets]:
        """The best controllers' nodes at each stage."""
        return self._reached(lambda stage: NodeSets(NONE, NONE))

    def to_answer(self) -> list[NodeSets]:
        """Those, and the swarm nodes with which a player can go on from any state."""
        return self._reached(lambda stage: NodeSets(NONE, stage.revealed))

    def to_keep(self, since: float) -> list[NodeSets]:
        """Those, the nodes used in sweep `since` or later, and those that backups start from."""
        return self._reached(lambda stage: stage.recent(since))

    def _reached(self, more: Callable[[StageBounds], NodeSets]) -> list[NodeSets]:
        found, nodes = [], self.roots()
        for stage, ahead in pairwise(self.stages):
            found.append(stage.united(nodes, more(stage)))
            nodes = stage.next_nodes(found[-1], ahead)
        return [*found, NodeSets(ONLY, NONE)]

    def prune(self, kept: Sequence[NodeSets]) -> None:
        """Stages are replaced one by one, so that little is held twice."""
        for t in range(len(self.shapes)):
            self.stages[t] = self.stages[t].pruned(kept[t], kept[t + 1])

    def add_observer(self, t: int, found: AlphaVectors, first: int, own: ObserverNodes) -> None:
        """Add a fallback and the nodes that share it. This shard made those from `first` on."""
        stage, position = self.stages[t], len(self.stages[t].observer.point)
        found.fallback[:] = own.fallback[:] = position
        found.used[:] = self.stages[t + 1].observer.used[found.next_nodes.items] = self.sweep
        stage.points.latest[found.point[1:]] = position + np.arange(1, len(found.point))
        stage.add_observer(found, Share(position + first + np.arange(len(own.fallback)), own))

    def add_swarm(
        self, t: int, found: SwarmValues, order: Ints, first: int, own: SwarmNodes
    ) -> None:
        """Add the best of the new nodes for each belief. Of equals, it is the first in `order`."""
        best = order[best_of_each(found.key[order], found.lower.value[order])]
        best = best[np.isfinite(found.lower.value[best])]
        new, stage = take(found, best), self.stages[t]
        new.used[:] = self.stages[t + 1].swarm.used[new.next_nodes.items] = self.sweep
        mine = np.flatnonzero((best >= first) & (best < first + own.beliefs.rows))
        stage.add_swarm(new, Share(len(stage.swarm.point) + mine, own.take(best[mine] - first)))


def fallback_node(shapes: ProgramShapes, next_node: Ints) -> ObserverNodes:
    """A node that replies to every observation with its usual guess, and its support's node."""
    return ObserverNodes(
        replies=Ragged.single(np.arange(shapes.stage.observations)),
        guesses=Distributions.pure(shapes.usual_guess),
        transitions=Distributions.pure(
            next_node[shapes.next_support, None].repeat(shapes.parts, 1)
        ),
        fallback=np.zeros(1, np.int64),
    )


def value_observer(
    shapes: ProgramShapes,
    nodes: ObserverNodes,
    fallbacks: ObserverNodes,
    ahead: StageBounds,
    point: Ints,
    shown: Ragged | None = None,
) -> AlphaVectors:
    """What observer nodes prove."""
    alpha, replies = ahead.observer.alpha, nodes.replies.start
    draws, next_nodes = nodes.transitions.start[replies], nodes.transitions.items.ravel()
    words = 3 * replies + 2 * nodes.guesses.start[replies] + (1 + shapes.parts) * draws
    return AlphaVectors(
        alpha=crossed_alpha_vectors(shapes.stage, shapes.next_part, nodes, fallbacks, alpha),
        shown=shown or Ragged(np.zeros_like(replies), NONE),
        fallback=nodes.fallback.copy(),
        next_nodes=without_repeats(Ragged(shapes.parts * draws, next_nodes), len(alpha)),
        point=point,
        used=np.zeros_like(point),
        size=8 * (words[1:] - words[:-1] + 3),
    )


def value_swarm(
    shapes: ProgramShapes, nodes: SwarmNodes, ahead: StageBounds, cell: Ints, point: Ints
) -> SwarmValues:
    """What swarm nodes prove."""
    known, next_states = ahead.swarm, ahead.observer.alpha.shape[1]
    words = 2 * (nodes.beliefs.start + nodes.moves.start) + 3 * nodes.transitions.start
    return SwarmValues(
        beliefs=nodes.beliefs,
        lower=lower_values(shapes.stage, nodes, known.beliefs, known.lower, next_states),
        key=nodes.beliefs.keys(),
        cell=cell,
        next_nodes=without_repeats(nodes.transitions.support, len(known.key)),
        point=point,
        used=np.zeros_like(point),
        size=8 * (words[1:] - words[:-1] + 4),
    )


def _revealed(shapes: ProgramShapes, ahead: StageBounds) -> tuple[SwarmNodes, Ints]:
    """A node for each state, and its cell: the best play if the state is always revealed."""
    stage, successors = shapes.stage, shapes.stage.successors
    later: Floats = successors.weight * ahead.swarm.lower.value[successors.items]
    best = best_of_each(
        stage.state, stage.reward + np.bincount(successors.owner, later, len(stage.reward))
    )
    states, next_states = np.arange(len(best)), successors.support.take(best)
    nodes = SwarmNodes(
        beliefs=Distributions.pure(states),
        moves=Distributions.pure(best),
        transitions=Distributions.over(next_states, np.ones(len(next_states.items))),
        next_state=next_states.items.copy(),
    )
    return nodes, shapes.cells.find(states, stage.shows[best])


def _after_the_game() -> StageBounds:
    none, empty = Ragged.single(NONE), Distributions.pure(NONE)
    observer = AlphaVectors(np.zeros((1, 0)), none, ONLY, none, ONLY - 1, ONLY.copy(), ONLY)
    swarm = SwarmValues(empty, NO_VALUES, NONE, NONE, empty.support, NONE, NONE, NONE)
    return StageBounds(observer, swarm, Share(NONE, None), Share(NONE, None))
