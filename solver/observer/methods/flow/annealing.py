"""Finding a good scenario tree, by annealing the signs of its deviations.

Write each play's flow as f^k = s + h^k, with s ≥ 0 shown by its whole branch and 0 ≤ h^k ≤ c. The
mean distance from the median is the most that Σ_k σ_v^k x_v^k / K can be, over *signs* in [−1, 1]
that sum to 0 in each branch. For fixed signs, the best tree is therefore the linear program

    maximise  Σ_k ( Σ_v w_v σ_v^k x_v^k − Σ_e cost_e f_e^k )
    such that each f^k is conserved at every node (with the dual π^k).

Choosing the signs is as hard as a maximum cut. So they are relaxed, as in mean-field annealing:
each drifts towards its play's deviation, against a pull to 0 and noise that both fade. Meanwhile
the flows and potentials follow the moving program by primal-dual hybrid gradient steps. None of
this needs to be exact, since only the rounded tree counts.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, kernel
from feint.solver.observer.methods.flow.scenarios import branches
from feint.solver.observer.swarm.expanded import ExpandedGraph

_NOISE = np.random.default_rng(0).standard_normal(2**16, np.float32)
f32, u64 = np.float32, np.uint64
_SETTLING = 0.15  # of the steps, in which flows adapt to inherited signs
_FREEZING = 0.85  # of the steps, after which the signs stay as they are


class Cooling(NamedTuple):
    """How one annealing goes. These are drawn at random, since the best depend on the map."""

    steps: int
    stride: float  # of the flows; the potentials' is its inverse
    drift: float  # of the signs
    noise: float
    begin: float  # how far through the cooling it starts: 0 forgets the inherited signs


class Relaxation(NamedTuple):
    """A tree in real numbers, in float32."""

    shown: Floats  # [play, leg] held by the first play of each branch
    hidden: Floats  # [play, leg]
    sign: Floats  # [play, node]
    potential: Floats  # [play, node and the outside]
    excess: Floats  # [play, node] what arrived less what left, at the last step

    def flows(self, graph: ExpandedGraph, reveal: Ints) -> Floats:
        flows = self.hidden.copy()
        for branch in branches(graph, reveal):
            flows[branch.plays, branch.legs] += self.shown[branch.plays.start, branch.legs]
        return flows

    def gains(self, graph: ExpandedGraph, play: int) -> Floats:
        """[leg] the reduced gain from one more agent of a play."""
        potential = self.potential[play]
        leaving = potential - np.append(graph.weight * self.sign[play], 0)
        return np.asarray(potential[graph.head] - leaving[graph.tail] - graph.cost)


class Annealing:
    """`cold[node]` is how far through the cooling that node stays at least."""

    def __init__(
        self,
        graph: ExpandedGraph,
        flows: Ints,
        reveal: Ints,
        sign: Floats,
        cold: Floats,
        schedule: Cooling,
        seed: int,
    ) -> None:
        self.schedule, self.done, self._seed = schedule, 0, seed
        shown, hidden = np.zeros(flows.shape, np.float32), flows.astype(np.float32)
        tree = branches(graph, reveal)
        for branch in tree:
            least = flows[branch.plays, branch.legs].min(axis=0)
            shown[branch.plays.start, branch.legs] = least
            hidden[branch.plays, branch.legs] -= least
        potential, excess = np.zeros((2, len(flows), graph.nodes + 1), np.float32)
        self.state = Relaxation(shown, hidden, sign.astype(np.float32), potential, excess)
        # Legs that can hide more take longer strides, and their nodes' potentials shorter ones.
        stride = (schedule.stride / 4 * np.maximum(graph.cover, 1)).astype(np.float32)
        stride[: graph.first_leg[0]] = 0
        around = np.add.reduceat(stride[graph.arcs.items // 2], graph.arcs.start[:-1])
        self._tables = _Tables(
            branches=np.array([[(x.start, x.stop) for x in b] for b in tree], u64).reshape(-1, 6),
            tail=graph.tail,
            head=graph.head,
            cost=graph.cost.astype(np.float32),
            cover=graph.cover.astype(np.float32),
            weight=graph.weight.astype(np.float32),
            leg_stride=stride,
            node_stride=1 / (4 * around),
            cold=cold.astype(np.float32),
            starts=flows[:, : graph.first_leg[0]].astype(np.float32),
        )

    def advance(self, steps: int) -> int:
        """Take up to so many of the steps that are left, and say how many that was."""
        first, self.done = self.done, min(self.done + steps, self.schedule.steps)
        _anneal(self._tables, self.state, self.schedule, _NOISE, self._seed, first, self.done)
        return self.done - first


class _Tables(NamedTuple):
    branches: Ints  # [branch] the first and end of its plays, its nodes and its legs
    tail: Ints
    head: Ints
    cost: Floats
    cover: Floats
    weight: Floats
    leg_stride: Floats
    node_stride: Floats
    cold: Floats
    starts: Floats


@partial(kernel, exact=False)
def _anneal(
    tables: _Tables,
    state: Relaxation,
    schedule: Cooling,
    noise: Floats,
    seed: int,
    first: int,
    end: int,
) -> None:
    tail, head, zero, one = tables.tail, tables.head, f32(0), f32(1)
    shown, hidden, sign, potential, excess = state
    arriving, leaving = np.zeros_like(potential), np.zeros_like(potential)
    price, mean = np.zeros(potential.shape[1], f32), np.zeros(potential.shape[1], f32)
    gain, total = np.zeros(len(tail), f32), np.zeros(len(tail), f32)
    settling = _SETTLING if schedule.begin > 0 else 0.0
    for step in range(first, end):
        passed = step / schedule.steps
        cooling = min(max(passed - settling, 0) / (_FREEZING - settling), 1)
        cooled = f32(schedule.begin + (1 - schedule.begin) * cooling)
        drift = f32(schedule.drift * (settling <= passed < _FREEZING))
        shake = f32(schedule.noise * (passed >= settling))
        for k in range(len(sign)):
            for v in range(potential.shape[1]):
                arriving[k, v] = leaving[k, v] = zero
            for v in range(tables.starts.shape[1]):
                arriving[k, v] = tables.starts[k, v]
        for b in range(len(tables.branches)):
            first_play, end_play, first_node, end_node, first_leg, end_leg = tables.branches[b]
            part = f32(1 / (end_play - first_play))
            # The flows climb the Lagrangian, within their bounds.
            for e in range(first_leg, end_leg):
                total[e] = zero
            for k in range(first_play, end_play):
                for v in range(first_node, end_node):
                    price[v] = potential[k, v] - tables.weight[v] * sign[k, v]
                for e in range(first_leg, end_leg):
                    gain[e] = potential[k, head[e]] - price[tail[e]]
                for e in range(first_leg, end_leg):
                    climb = tables.leg_stride[e] * (gain[e] - tables.cost[e])
                    total[e] += climb
                    hidden[k, e] = min(max(hidden[k, e] + climb, zero), tables.cover[e])
            for e in range(first_leg, end_leg):
                shown[first_play, e] = max(shown[first_play, e] + part * total[e], zero)
            for k in range(first_play, end_play):
                for e in range(first_leg, end_leg):
                    flow = shown[first_play, e] + hidden[k, e]
                    if flow > zero:
                        leaving[k, tail[e]] += flow
                        arriving[k, head[e]] += flow
            # The signs drift with the deviations, and are brought back to a sum of 0.
            for v in range(first_node, end_node):
                mean[v] = price[v] = zero
            for k in range(first_play, end_play):
                for v in range(first_node, end_node):
                    mean[v] += part * leaving[k, v]
            for k in range(first_play, end_play):
                luck = (u64(seed + step) * u64(64) + k) * u64(0x9E3779B97F4A7C15)
                luck = (luck ^ luck >> u64(29)) * u64(0xBF58476D1CE4E5B9) >> u64(40)
                for v in range(first_node, end_node):
                    heat = one - max(cooled, tables.cold[v])
                    lean = min(max(f32(2) * (leaving[k, v] - mean[v]), f32(-3)), f32(3))
                    sign[k, v] += drift * (lean - heat * sign[k, v])
                    sign[k, v] += shake * heat * noise[(luck + v) % u64(len(_NOISE))]
                    price[v] += part * sign[k, v]
            for k in range(first_play, end_play):
                for v in range(first_node, end_node):
                    sign[k, v] = min(max(sign[k, v] - price[v], -one), one)
        # The potentials fall where agents pile up, by the extrapolated excess.
        for k in range(len(sign)):
            for v in range(sign.shape[1]):
                now = arriving[k, v] - leaving[k, v]
                potential[k, v] -= tables.node_stride[v] * (now + now - excess[k, v])
                excess[k, v] = now
