"""The shelves of all stages: how they start, and how workers' results are put on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, owners
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import (
    SURE,
    ObserverNodes,
    SwarmNodes,
    alpha_vectors,
    lower_values,
)
from feint.solver.observer.methods.belief.frames import Frames
from feint.solver.observer.methods.belief.stage_bounds import (
    AlphaVectors,
    LowerValues,
    Offer,
    StageBounds,
    best_of_each,
)
from feint.solver.observer.methods.belief.worker import Played, Watched, fallback_node, good_nodes
from feint.solver.observer.model import Stage

_NONE = np.zeros(0, np.int64)


class InUse(NamedTuple):
    observer: Ints  # the sites where its nodes were made
    swarm: Ints
    shown: Flags  # [observation]


class ValueBounds:
    """shelves[0] is the opening's, and the last, after the game, has one node that is worth 0."""

    def __init__(self, stages: Sequence[Stage], frames: Sequence[Frames], unit: float) -> None:
        self.frames, self.unit, self.sweep = frames, unit, 0
        self.shelves = [_empty_shelf(0) for _ in range(len(stages) + 1)]
        no_rows = Distributions.pure(_NONE)
        nothing = ObserverNodes(Ragged.single(_NONE), no_rows, no_rows, np.zeros(1, np.int64))
        self.shelves[-1].add_observer(AlphaVectors(nothing, np.zeros((1, 0)), *np.full((2, 1), -1)))
        for t in reversed(range(len(stages))):
            self.shelves[t] = _empty_shelf(stages[t].states)
            self._add_fallback(t)
            self._add_revealed(t, stages[t])

    def roots(self) -> tuple[Ints, Ints]:
        """Each player's best node of the opening."""
        opening = self.shelves[0]
        return opening.observer.alpha.argmin(axis=0), opening.swarm.value.argmax(0, keepdims=True)

    def bounds(self) -> tuple[float, float]:
        return self.shelves[0].swarm.value.max(), self.shelves[0].observer.alpha.min()

    def in_use(self) -> list[InUse]:
        """What the best controllers use of each stage."""
        nodes, found = self.roots(), []
        for shelf, frames in zip(self.shelves, self.frames, strict=False):
            observer, swarm = shelf.observer.site[nodes[0]], shelf.swarm.site[nodes[1]]
            moves, shown = shelf.swarm.nodes.moves, np.zeros(frames.rules.observations, bool)
            shown[frames.rules.shows[moves.items[moves.start[nodes[1]]]]] = True
            found.append(InUse(observer[observer >= 0], swarm[swarm >= 0], shown))
            nodes = shelf.onward(*nodes)
        return found

    @property
    def bytes(self) -> int:
        return sum(shelf.bytes for shelf in self.shelves)

    def prune(self, since: float) -> None:
        """Keep the best controllers, the nodes used in sweep `since` or later, and all that those
        refer to. Shelves are replaced one by one, so that few are held twice."""
        shelves, nodes, kept = self.shelves, self.roots(), []
        for shelf in shelves[:-1]:
            recent = (np.flatnonzero(side.used >= since) for side in (shelf.observer, shelf.swarm))
            kept.append(shelf.needed(*map(np.append, nodes, recent)))
            nodes = shelf.onward(*kept[-1])
        for t, ahead in enumerate([*kept[1:], (np.zeros(1, np.int64), _NONE)]):
            shelves[t] = shelves[t].select(kept[t], ahead)
        shelves[0].visit(
            Distributions.pure(np.zeros(1, np.int64)), np.zeros(1, np.int64)
        )  # the root

    def hints(self, t: int, sites: Ints) -> tuple[ObserverNodes, Ints]:
        """For each site its last node, or else another of its support's, with the next nodes
        replaced by the newest that were made at the same beliefs."""
        shelf, ahead = self.shelves[t], self.shelves[t + 1]
        newest = np.full(self.frames[t].supports.rows, -1)
        np.maximum.at(newest, shelf.sites.support, shelf.sites.latest)
        own = shelf.sites.latest[sites]
        nodes, hint = np.unique(
            np.where(own < 0, newest[shelf.sites.support[sites]], own), return_inverse=True
        )
        hints = shelf.observer.nodes.take(nodes[nodes >= 0])
        heir = np.append(ahead.sites.latest, -1)[ahead.observer.site]
        heir = np.where(heir < 0, np.arange(len(heir)), heir)
        return hints._replace(nexts=hints.nexts.renumber(heir)), hint - (nodes[0] < 0)

    def add_watched(self, t: int, sites: Ints, found: Watched) -> None:
        """Shelve the nodes that differ on their support."""
        shelf, site = self.shelves[t], sites[found.task]
        support = shelf.sites.support[site]
        states = self.frames[t].supports.take(support)
        on_support = Distributions(
            *states, found.alpha[owners(states.sizes), states.items] / self.unit
        )
        keys = (on_support.keys(1e-8) + support)[np.argsort(found.task)]
        _, new, same = np.unique(keys, return_index=True, return_inverse=True)
        fallback = np.full(len(new), self._add_fallback(t))
        shelf.sites.latest[sites[np.sort(found.task)]] = len(shelf.observer.site) + same
        new = np.argsort(found.task)[new]
        nodes = found.nodes.take(new)._replace(fallback=fallback)
        self._add_observer(t, nodes, found.alpha[new], site[new])

    def add_played(self, t: int, sites: Ints, found: Played, offer: Offer) -> None:
        """Shelve the best node for each belief."""
        key = found.nodes.beliefs.keys()
        order = np.argsort(found.task, kind="stable")  # so that ties do not depend on the workers
        new = order[best_of_each(key[order], found.worth[order, SURE])]
        new = new[np.isfinite(found.worth[new, SURE])]
        nodes = found.nodes.take(new)
        nodes = nodes._replace(links=nodes.links.renumber(offer.swarm))
        self._add_swarm(t, nodes, found.worth[new], sites[found.task[new]])

    def _add_observer(self, t: int, nodes: ObserverNodes, alpha: Floats, site: Ints) -> None:
        self.shelves[t].add_observer(
            AlphaVectors(nodes, alpha, site, np.full(len(site), self.sweep))
        )
        self.shelves[t + 1].observer.used[nodes.nexts.items] = self.sweep

    def _add_swarm(self, t: int, nodes: SwarmNodes, worth: Floats, site: Ints) -> None:
        used = np.full(len(site), self.sweep)
        self.shelves[t].add_swarm(LowerValues(nodes, worth, nodes.beliefs.keys(), site, used))
        self.shelves[t + 1].swarm.used[nodes.links.items] = self.sweep

    def _add_fallback(self, t: int) -> int:
        """Shelve the node that workers fall back on while the next shelf is as it is now."""
        frames, ahead = self.frames[t], self.shelves[t + 1].observer.alpha
        node, position = (
            fallback_node(frames, good_nodes(frames, ahead)),
            len(self.shelves[t].observer.site),
        )
        alpha = alpha_vectors(frames.rules, node, node, ahead)
        self._add_observer(t, node._replace(fallback=np.array([position])), alpha, np.array([-1]))
        return position

    def _add_revealed(self, t: int, stage: Stage) -> None:
        """For each state, the swarm's best play if the observer always learns the state."""
        rules, (_, points, _) = self.frames[t].rules, self.shelves[t + 1].offer().outlook
        successors = rules.successors
        ahead = np.bincount(
            successors.owner,
            successors.weight * points.worth[successors.items, SURE],
            len(stage.reward),
        )
        best = best_of_each(stage.state, stage.reward + ahead)
        to = stage.successors.take(best)
        links = Distributions(*to, np.ones(len(to.items)))
        nodes = SwarmNodes(
            Distributions.pure(np.arange(stage.states)), Distributions.pure(best), links, to.items
        )
        worth = lower_values(rules, nodes, points, len(points.worth))
        self._add_swarm(t, nodes, worth, np.full(stage.states, -1))


def _empty_shelf(states: int) -> StageBounds:
    rows, none = Distributions.pure(_NONE), np.zeros((0, 3))
    watches = ObserverNodes(Ragged(rows.start, _NONE), rows, rows, _NONE)
    return StageBounds(
        AlphaVectors(watches, np.zeros((0, states)), _NONE, _NONE),
        LowerValues(SwarmNodes(rows, rows, rows, _NONE), none, _NONE, _NONE, _NONE),
    )
