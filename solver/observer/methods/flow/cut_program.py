"""The best observer that mixes some given cuts, as the dual of a linear program over mean flows.

The start states are put in groups g, with probabilities p_g. Each group has a mean flow, of which
h^g is hidden and u^g is in view. With s = Σ_g p_g h^g:

    maximise   Σ_v w_v error_v − Σ_g p_g Σ_e cost_e (h^g_e + u^g_e)
    such that  h^g + u^g is conserved, from the group's mean start        (duals: p_g × potentials)
               s_e ≤ c_e / 2
               error_v ≤ Σ_{adding e} s_e + Σ_{subtracting e} c_e / 2     for each cut of v
                                                                          (duals: w_v × shares)
               0 ≤ h^g_e ≤ c_e,   0 ≤ u^g_e,   error_v ≤ N / 2.

On a start leg, s is a constant: the mean count above the least, or c / 2 if that is smaller.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from feint.solver.core.arrays import Floats, owners
from feint.solver.core.highs import Program
from feint.solver.observer.methods.flow.routes import Routes, nowhere
from feint.solver.observer.swarm.cuts import CutObserver, Cuts, reduced_costs
from feint.solver.observer.swarm.expanded import ExpandedGraph, Prior, best_routes

_LEGS_IN_GROUPS = 3000  # in all groups' copies of the graph together
_MOST_GROUPS = 16
_DUST = 1e-7  # a share that is the interior point's noise


class Groups(NamedTuple):
    probability: Floats  # [group]
    start: Floats  # [group, node of stage 0] the mean
    unknown: Floats  # [node of stage 0] s on its start leg

    @classmethod
    def of(cls, graph: ExpandedGraph, prior: Prior) -> "Groups":
        """Start states with like numbers of agents go together."""
        states, odds = prior
        count = int(np.clip(_LEGS_IN_GROUPS // len(graph.tail), 1, min(len(odds), _MOST_GROUPS)))
        members = np.array_split(np.argsort(states.sum(axis=1), kind="stable"), count)
        return cls(
            probability=np.array([odds[group].sum() for group in members]),
            start=np.array([np.average(states[group], 0, odds[group]) for group in members]),
            unknown=np.minimum(odds @ (states - states.min(axis=0)), np.ptp(states, axis=0) / 2),
        )


class CutProgram:
    """The program for some cuts, in the units of `routes.scaled`."""

    def __init__(self, routes: Routes, groups: Groups, cuts: Cuts) -> None:
        self.routes, self.groups, self.cuts = routes, groups, cuts

    def program(self) -> Program:
        graph, groups, cuts = self.routes.scaled, self.groups, self.cuts
        nodes, inner, count = graph.nodes, slice(graph.first_leg[0], None), len(groups.probability)
        cover, cost = graph.cover[inner].astype(np.float64), graph.cost[inner]

        identity = sparse.eye_array(nodes, nodes + 1, format="csc")  # the outside's column is 0
        incidence = identity[:, graph.tail[inner]] - identity[:, graph.head[inner]]
        conserved = sparse.kron(sparse.eye_array(count), incidence)
        supply = np.pad(groups.start, ((0, 0), (0, nodes - groups.start.shape[1]))).ravel()
        mean = sparse.kron(groups.probability[None], sparse.eye_array(len(cover)))
        shape = len(cuts.node), len(graph.tail)
        adding, subtracting = (
            sparse.csr_array((chosen.astype(float), cuts.legs.items, cuts.legs.start), shape)
            for chosen in (cuts.adds, ~cuts.adds)
        )
        allowed = subtracting @ graph.cover / 2 + adding[:, : inner.start] @ groups.unknown
        matrix = sparse.block_array(
            [  # the columns are h, u and error
                [conserved, conserved, None],
                [mean, None, None],
                [adding[:, inner] @ mean * -1, None, identity[:, cuts.node].T],
            ],
            format="csc",
        )
        matrix.eliminate_zeros()
        flows = np.kron(groups.probability, -cost)
        unbounded = np.full(len(flows), np.inf)
        ceiling = np.tile(cover, count), unbounded, np.full(nodes, graph.agents / 2)
        return Program(
            gain=np.concatenate([flows, flows, graph.weight]),
            floor=np.zeros(matrix.shape[1]),
            ceiling=np.concatenate(ceiling),
            low=np.append(supply, np.full(len(cover) + len(allowed), -np.inf)),
            high=np.concatenate([supply, cover / 2, allowed]),
            start=matrix.indptr,
            row=matrix.indices,
            value=matrix.data,
        )

    def worst_play(self, columns: Floats) -> tuple[Floats, Floats]:
        """s on every leg, and the error at every node."""
        graph, (probability, _, unknown) = self.routes.graph, self.groups
        hidden = columns[: len(probability) * (len(graph.tail) - len(unknown))]
        mean = probability @ hidden.reshape(len(probability), -1)
        return np.append(unknown, mean), columns[-graph.nodes :]

    def observer(self, duals: Floats) -> CutObserver:
        routes, cuts, probability = self.routes, self.cuts, self.groups.probability
        graph = routes.graph
        share = duals[-len(cuts.node) :] / routes.scaled.weight[cuts.node]
        share[share < _DUST] = 0
        total = np.bincount(cuts.node, share, graph.nodes)[cuts.node]
        share /= np.where(total > 1 - 100 * _DUST, total, 1)
        scaled = duals[: len(probability) * graph.nodes].reshape(-1, graph.nodes)
        potentials = scaled / probability[:, None] * routes.unit - routes.cost[:-1]
        kept = np.flatnonzero(share)
        return best_ignoring(graph, self.groups, cuts.take(kept), share[kept], potentials)


def best_ignoring(
    graph: ExpandedGraph, groups: Groups, cuts: Cuts, share: Floats, potentials: Floats
) -> CutObserver:
    """The observer with these shares and potentials, which are first raised until r ≥ 0.

    Ignoring the weight a on a leg saves a c / 2, and costs c max(0, a − r) in each group. So the
    best a is the median r, or all the weight that there is to ignore.
    """
    potentials = np.array([best_routes(graph, -graph.cost, np.append(p, 0))[0] for p in potentials])
    reduced = np.array([reduced_costs(graph, potential[:-1]) for potential in potentials])
    worthwhile = np.quantile(reduced, 0.5, 0, method="inverted_cdf", weights=groups.probability)
    starts = len(groups.unknown)
    worthwhile[:starts] = np.where(groups.unknown < graph.cover[:starts] / 2, np.inf, 0)
    weight = (share * graph.weight[cuts.node])[owners(cuts.legs.sizes)] * cuts.adds
    total = np.bincount(cuts.legs.items, weight, len(graph.tail))
    part = np.divide(worthwhile, total, out=np.zeros(len(total)), where=total > 0).clip(0, 1)
    return CutObserver(cuts, share, part[cuts.legs.items] * cuts.adds, potentials[:, :-1])


def own_cuts(graph: ExpandedGraph) -> Cuts:
    """For each node that has a weight, the legs that enter it; then those that leave it."""
    node = np.flatnonzero(graph.weight)
    entering, leaving = (
        Cuts(node, taken := legs.take(node), np.ones(len(taken.items), bool))
        for legs in (graph.entering(), graph.leaving())
    )
    return entering.joined(leaving)


def first_observers(routes: Routes, groups: Groups) -> list[CutObserver]:
    """Two that need no program. Each node takes its narrower own cut: halved, or ignored."""
    graph, cuts = routes.graph, own_cuts(routes.graph)
    width = np.bincount(owners(cuts.legs.sizes), graph.cover[cuts.legs.items], len(cuts.node))
    entering, leaving = width.reshape(2, -1)
    narrower = np.arange(len(entering)) + len(entering) * (leaving < entering)
    halved, ignored = cuts.take(narrower[width[narrower] <= graph.agents]), cuts.take(narrower)
    exposed = np.repeat(graph.weight[ignored.node], ignored.legs.sizes)
    gain = np.bincount(ignored.legs.items, exposed, len(graph.tail)) * (graph.cover > 0)
    greedy = best_routes(graph, gain - graph.cost, nowhere(graph))[0]
    together = Groups(np.ones(1), groups.start[:1], groups.unknown)
    return [
        best_ignoring(graph, together, chosen, np.ones(len(chosen.node)), potential[None, :-1])
        for chosen, potential in ((halved, -routes.cost), (ignored, greedy))
    ]
