"""The bounds of all stages: their first nodes, adding the results of backups, and pruning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, owners
from feint.solver.observer.controllers.distributions import NONE, ONLY, Distributions
from feint.solver.observer.controllers.nodes import (
    NO_VALUES,
    ObserverNodes,
    SwarmNodes,
    alpha_vectors,
    lower_values,
)
from feint.solver.observer.methods.belief.records import take
from feint.solver.observer.methods.belief.shapes import ProgramShapes
from feint.solver.observer.methods.belief.stage_bounds import (
    AlphaVectors,
    NodeSets,
    StageBounds,
    SwarmValues,
    ValueToGo,
    best_of_each,
)
from feint.solver.observer.methods.belief.worker import base_nodes, fallback_node


class InUse(NamedTuple):
    """What the best controllers use of one stage."""

    observer: Ints  # the belief points at which its nodes were made
    swarm: Ints
    shown: Flags  # [observation] whether the swarm's nodes show it


class ValueBounds:
    """stages[0] is the opening. The last is after the game, and has one node that is worth 0."""

    def __init__(self, shapes: Sequence[ProgramShapes], unit: float) -> None:
        self.shapes, self.unit, self.sweep = shapes, unit, 0
        self.stages = [_after_the_game()]
        for each in reversed(shapes):
            ahead = self.stages[-1].value_to_go()
            self.stages.append(
                StageBounds(self._fallback(each, ahead.alpha), _revealed(each, ahead))
            )
        self.stages.reverse()

    @property
    def bytes(self) -> int:
        return sum(stage.bytes for stage in self.stages)

    def at_prior(self) -> tuple[float, float]:
        """The lower and the upper bound on the game's value."""
        return self.stages[0].swarm.lower.value.max(), self.stages[0].observer.alpha.min()

    def roots(self) -> NodeSets:
        """The first node of each player's best controller."""
        alpha, lower = self.stages[0].observer.alpha, self.stages[0].swarm.lower.value
        return NodeSets(observer=alpha.argmin(axis=0), swarm=lower.argmax(0, keepdims=True))

    def in_use(self) -> list[InUse]:
        nodes, found = self.roots(), []
        for stage, shapes in zip(self.stages, self.shapes, strict=False):
            observer, swarm = stage.observer.point[nodes.observer], stage.swarm.point[nodes.swarm]
            moves, shown = stage.swarm.nodes.moves, np.zeros(shapes.stage.observations, bool)
            shown[shapes.stage.shows[moves.items[moves.start[nodes.swarm]]]] = True
            found.append(
                InUse(observer=observer[observer >= 0], swarm=swarm[swarm >= 0], shown=shown)
            )
            nodes = stage.next_nodes(nodes)
        return found

    def prune(self, since: float) -> None:
        """Keep the best controllers, the nodes used in sweep `since` or later, and all that those
        refer to. Stages are replaced one by one, so that little is held twice."""
        stages, needed, kept = self.stages, self.roots(), []
        for t in range(len(self.shapes)):
            kept.append(stages[t].to_keep(needed, since))
            needed = stages[t].next_nodes(kept[-1])
        for t, kept_next in enumerate([*kept[1:], needed]):
            stages[t] = stages[t].pruned(kept[t], kept_next)
        stages[0].add_points(Distributions.pure(ONLY), ONLY)  # where every forward pass begins

    def warm_starts(self, t: int, points: Ints) -> tuple[ObserverNodes, Ints]:
        """Some earlier nodes, and which of them each belief point starts from, or -1.

        That is the point's last node, or else the newest on its support. Their next nodes are
        replaced by the newest that were made at the same belief points.
        """
        stage, ahead = self.stages[t], self.stages[t + 1]
        newest = np.full(self.shapes[t].supports.rows, -1)
        np.maximum.at(newest, stage.points.support, stage.points.latest)
        own, on_support = stage.points.latest[points], newest[stage.points.support[points]]
        nodes, index = np.unique(np.where(own < 0, on_support, own), return_inverse=True)
        earlier = stage.observer.nodes.take(nodes[nodes >= 0])
        targets = earlier.transitions.items
        newer = np.append(ahead.points.latest, -1)[ahead.observer.point[targets]]
        targets[newer >= 0] = newer[newer >= 0]
        return earlier, index - (nodes[0] < 0)

    def add_alpha_vectors(self, t: int, found: AlphaVectors) -> None:
        """Add the fallback that the new nodes share, and those that differ on their support."""
        stage, shapes = self.stages[t], self.shapes[t]
        order, support = np.argsort(found.point), stage.points.support[found.point]
        states = shapes.supports.take(support)
        alpha = found.alpha[owners(states.sizes), states.items] / self.unit
        keys = Distributions.over(states, alpha).keys(1e-8) + support
        _, first, same = np.unique(keys[order], return_index=True, return_inverse=True)
        position = len(stage.observer.point)
        stage.points.latest[found.point[order]] = position + 1 + same
        fallback = self._fallback(shapes, self.stages[t + 1].observer.alpha)
        for new in (fallback, take(found, order[first])):
            new.nodes.fallback[:] = position
            stage.add_observer(new)
            self.stages[t + 1].observer.used[new.nodes.transitions.items] = self.sweep

    def add_swarm_values(self, t: int, found: SwarmValues) -> None:
        """Add the best of the new nodes for each belief."""
        order = np.argsort(found.point, kind="stable")  # so that ties do not depend on the workers
        best = order[best_of_each(found.key[order], found.lower.value[order])]
        new = take(found, best[np.isfinite(found.lower.value[best])])
        self.stages[t].add_swarm(new)
        self.stages[t + 1].swarm.used[new.nodes.transitions.items] = self.sweep

    def _fallback(self, shapes: ProgramShapes, next_alpha: Floats) -> AlphaVectors:
        """The same node that workers fall back on, given the next stage's alpha vectors."""
        node = fallback_node(shapes, base_nodes(shapes, next_alpha))
        alpha, used = alpha_vectors(shapes.stage, node, node, next_alpha), np.array([self.sweep])
        return AlphaVectors(nodes=node, alpha=alpha, point=np.array([-1]), used=used)


def _revealed(shapes: ProgramShapes, ahead: ValueToGo) -> SwarmValues:
    """A node for each state: the swarm's best play if the observer always learns the state."""
    stage, successors = shapes.stage, shapes.stage.successors
    later = successors.weight * ahead.lower.value[successors.items]
    best = best_of_each(
        stage.state, stage.reward + np.bincount(successors.owner, later, len(stage.reward))
    )
    states, next_states = np.arange(len(best)), successors.support.take(best)
    nodes = SwarmNodes(
        beliefs=Distributions.pure(states),
        moves=Distributions.pure(best),
        transitions=Distributions.over(next_states, np.ones(len(next_states.items))),
        next_state=next_states.items,
    )
    lower = lower_values(stage, nodes, ahead.beliefs, ahead.lower, len(ahead.corner))
    used = np.zeros_like(states)
    return SwarmValues(
        nodes=nodes, lower=lower, key=nodes.beliefs.keys(), point=used - 1, used=used
    )


def _after_the_game() -> StageBounds:
    empty, zero = Distributions.pure(NONE), np.zeros(1, np.int64)
    observer = ObserverNodes(
        replies=Ragged.single(NONE), guesses=empty, transitions=empty, fallback=zero
    )
    swarm = SwarmNodes(beliefs=empty, moves=empty, transitions=empty, next_state=NONE)
    return StageBounds(
        AlphaVectors(nodes=observer, alpha=np.zeros((1, 0)), point=zero - 1, used=zero - 1),
        SwarmValues(nodes=swarm, lower=NO_VALUES, key=NONE, point=NONE, used=NONE),
    )
