"""Everything known about one stage: both players' nodes, and the beliefs they were made for.

A node never changes once it is shelved, so its bound stays true. Nodes refer to the next stage's by
position, and only `prune` moves them.
"""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, among, distinct
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import SURE, ObserverNodes, SwarmNodes, SwarmValues
from feint.solver.observer.methods.belief.growing import Growing, nbytes
from feint.solver.observer.methods.belief.lower import SuccessorBeliefs
from feint.solver.observer.methods.belief.worker import Outlook

_NONE = np.zeros(0, np.int64)


class BeliefPoints(NamedTuple):
    """Beliefs at which programs have been solved."""

    beliefs: Distributions
    support: Ints
    latest: Ints  # the observer node that the last solve gave, or -1


class AlphaVectors(NamedTuple):
    nodes: ObserverNodes
    alpha: Floats  # [node, state]
    site: Ints  # where it was made, or -1
    used: Ints  # the last sweep in which it was made, or referred to by a new node


class LowerValues(NamedTuple):
    """The first nodes are one for each state alone, and are always kept."""

    nodes: SwarmNodes
    worth: Floats  # as in `SwarmValues`
    key: Ints  # of the belief
    site: Ints
    used: Ints

    @property
    def value(self) -> Floats:
        return self.worth[:, SURE]


class Offer(NamedTuple):
    """An outlook, and the position on the shelf of each swarm node in it."""

    outlook: Outlook
    swarm: Ints


class StageBounds:
    def __init__(self, observer: AlphaVectors, swarm: LowerValues) -> None:
        self._observer, self._swarm = Growing(observer), Growing(swarm)
        self._sites = Growing(BeliefPoints(Distributions.pure(_NONE), _NONE, _NONE))
        self._site_of: dict[int, int] = {}
        self._offer: Offer | None = None
        self.leads: tuple[Ints, SuccessorBeliefs] | None = (
            None  # of the last backward pass, with their sites
        )

    @property
    def observer(self) -> AlphaVectors:
        return self._observer.rows

    @property
    def swarm(self) -> LowerValues:
        return self._swarm.rows

    @property
    def sites(self) -> BeliefPoints:
        return self._sites.rows

    @property
    def bytes(self) -> int:
        return nbytes((self.observer, self.swarm, self.sites)) + 100 * len(self._site_of)

    def visit(self, beliefs: Distributions, support: Ints) -> Ints:
        """The sites of these beliefs, which are added if they are new."""
        known, index = len(self._site_of), self._site_of
        keys = (beliefs.keys() + support).tolist()
        site = np.array([index.setdefault(key, len(index)) for key in keys], np.int64)
        if len(index) > known:
            example = np.empty(len(index), np.int64)
            example[site] = np.arange(len(site))
            new = example[known:]
            self._sites.extend(BeliefPoints(beliefs.take(new), support[new], np.full(len(new), -1)))
        return site

    def add_observer(self, more: AlphaVectors) -> None:
        self._observer.extend(more)
        self._offer = None

    def add_swarm(self, more: LowerValues) -> None:
        self._swarm.extend(more)
        self._offer = None

    def offer(self) -> Offer:
        """All observer nodes, and the best swarm node for each belief."""
        if self._offer is None:
            swarm = self.swarm
            best = np.sort(best_of_each(swarm.key, swarm.value))
            beliefs = swarm.nodes.beliefs.take(best)
            single = np.flatnonzero(beliefs.sizes == 1)
            alone = np.empty(self.observer.alpha.shape[1], np.int64)
            alone[beliefs.items[beliefs.start[single]]] = single
            points = SwarmValues(beliefs, swarm.worth[best])
            self._offer = Offer(Outlook(self.observer.alpha, points, alone), best)
        return self._offer

    def needed(self, watches: Ints, plays: Ints) -> tuple[Ints, Ints]:
        """These nodes, with their fallbacks and the nodes for each state alone."""
        alone = np.arange(self.observer.alpha.shape[1])
        fallbacks = self.observer.nodes.fallback[watches]
        return distinct(np.append(watches, fallbacks)), distinct(np.append(plays, alone))

    def onward(self, watches: Ints, plays: Ints) -> tuple[Ints, Ints]:
        """The next stage's nodes that these refer to."""
        return (
            distinct(self.observer.nodes.onward.take(watches).items),
            distinct(self.swarm.nodes.onward.take(plays).items),
        )

    def select(self, kept: tuple[Ints, Ints], ahead: tuple[Ints, Ints]) -> "StageBounds":
        """A shelf of some nodes, for a next shelf that has only the nodes `ahead`."""
        (watches, plays), observer, swarm = kept, self.observer, self.swarm
        sites = distinct(np.append(observer.site[watches], swarm.site[plays]))
        sites = sites[sites >= 0]
        replies = observer.nodes.take(watches)
        replies = replies._replace(
            nexts=replies.nexts._replace(items=np.searchsorted(ahead[0], replies.nexts.items)),
            fallback=np.searchsorted(watches, replies.fallback),
        )
        moves = swarm.nodes.take(plays)
        moves = moves._replace(
            links=moves.links._replace(items=np.searchsorted(ahead[1], moves.links.items))
        )
        shelf = StageBounds(
            AlphaVectors(
                replies,
                observer.alpha[watches],
                among(sites, observer.site[watches]),
                observer.used[watches],
            ),
            LowerValues(
                moves,
                swarm.worth[plays],
                swarm.key[plays],
                among(sites, swarm.site[plays]),
                swarm.used[plays],
            ),
        )
        if len(sites):
            shelf.visit(self.sites.beliefs.take(sites), self.sites.support[sites])
            shelf.sites.latest[:] = among(watches, self.sites.latest[sites])
        return shelf


def best_of_each(key: Ints, value: Floats) -> Ints:
    """For each distinct key, the position of its greatest value."""
    order = np.lexsort((-value, key))
    first = np.ones(len(order), bool)
    first[1:] = key[order[1:]] != key[order[:-1]]
    return order[first]
