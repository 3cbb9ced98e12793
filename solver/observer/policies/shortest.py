"""The baseline `shortest-path`: a swarm that travels at least cost, and ignores the observer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feint.solver.core.arrays import Floats, Ints, owners
from feint.solver.observer.labels import Labels
from feint.solver.observer.model import Model
from feint.solver.observer.policies.lotteries import Lotteries
from feint.solver.observer.policies.policy import Swarm
from feint.solver.observer.policies.rules import ListedRules
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.moves import CountedMoves
from feint.solver.observer.swarm.names import read_counts


def _least(owner: Ints, *keys: Floats) -> Ints:
    """Each owner's first item with the least keys. Sums that differ only by rounding are equal."""
    order = np.lexsort((*(_rounded(key) for key in reversed(keys)), owner))
    return order[np.flatnonzero(np.diff(owner[order], prepend=-1))]


def _rounded(values: Floats) -> Floats:
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(fraction.round(12), exponent))


@dataclass(eq=False)
class ShortestPathSwarm(Swarm):
    """Each agent takes the cheapest route that arrives first. Nobody hides."""

    game: SwarmGame
    caveats = ("shortest-path sends each agent along its cheapest route, and hides nobody.",)

    @cached_property
    def _legs(self) -> list[Ints]:
        """[stage][position] the leg to take."""
        graph, chosen = self.game.expanded, []
        cost, late = np.zeros((2, graph.nodes + 1))  # from each node on; `late` sums the stages
        for t, layer in reversed(list(enumerate(self.game.layers))):
            legs, here = slice(*graph.first_leg[t : t + 2]), slice(*graph.first_node[t : t + 2])
            tail, head = graph.tail[legs].astype(np.int64) - here.start, graph.head[legs]
            waits = [f"{layer.positions[x]}->{layer.positions[x]}" for x in tail]
            travels = np.array(waits) != layer.legs
            costs, lateness = graph.cost[legs] + cost[head], (t + 1) * travels + late[head]
            chosen.append(best := _least(tail, costs, lateness))
            cost[here], late[here] = costs[best], lateness[best]
        return chosen[::-1]

    def moves(self, t: int, node: Labels, state: Labels) -> Lotteries:
        layer, state = self.game.layers[t], state.compact
        flows = np.zeros((len(state.values), len(layer.legs)), np.int64)
        flows[:, self._legs[t]] = read_counts(layer.positions, state.values)[0]
        made = CountedMoves(layer, flows, np.zeros_like(flows))
        moves, shown = made.names(), made.observations()
        return Lotteries.sure(Labels(moves, state.codes), Labels(shown, state.codes))


@dataclass(eq=False)
class RewardSeekingSwarm(Swarm):
    """In a general game: the moves with the greatest expected total of rewards."""

    rules: ListedRules
    model: Model
    caveats = ("shortest-path earns the most from rewards alone, and ignores the observer.",)

    @cached_property
    def _moves(self) -> list[Ints]:
        """[stage][state] the move to make."""
        chosen = []
        total: Floats = np.zeros(0)
        for stage in reversed(self.model.stages):
            move, onward = owners(stage.successors.sizes), total[stage.successors.items]
            gains = stage.reward + np.bincount(move, stage.chance * onward, len(stage.reward))
            chosen.append(best := _least(stage.state, -gains))
            total = gains[best]
        return chosen[::-1]

    def moves(self, t: int, node: Labels, state: Labels) -> Lotteries:
        names, move = self.model.names[t], self._moves[t][self.rules.indices(t, "state", state)]
        shown = self.model.stages[t].shows[move]
        return Lotteries.sure(names.move.spelt(move), names.observation.spelt(shown))
