"""Both players' finite-state controllers, a stage at a time, and the bounds that they prove.

The solver and `verify` value every node with the two kernels here, from its lotteries alone. So a
bound never rests on how well a linear program was solved. They move each reward and payoff against
the bound by `MARGIN`.

Stages are counted from an *opening* before stage 0, in which nothing is seen or paid and the prior
is drawn. Each controller starts in one node of it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, inlined, kernel
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.model import MARGIN, Model, Stage


class StageArrays(NamedTuple):
    """A stage's tables, as kernels take them."""

    state: Ints  # [move]
    shows: Ints  # [move]
    reward: Floats  # [move]
    successors: Distributions  # [move] next states
    payoff: Floats  # [state, guess]
    observations: int

    @classmethod
    def of(cls, stage: Stage) -> "StageArrays":
        successors = Distributions(*stage.successors, stage.chance)
        return cls(
            stage.state, stage.shows, stage.reward, successors, stage.payoff, stage.observations
        )


def with_opening(model: Model) -> list[Stage]:
    """The opening, and then the model's stages."""
    only = Ragged.single(np.zeros(1, np.int64))
    drawn = Ragged.single(np.arange(len(model.prior)))
    return [Stage(only, np.zeros(1), drawn, model.prior, np.zeros((1, 1)), 1), *model.stages]


class ObserverNodes(NamedTuple):
    """Observer nodes. A *reply* to an observation draws a guess and the next node.

    A node lists some replies. To other observations it replies as its fallback, which lists all.
    """

    replies: Ragged  # node -> observations
    guesses: Distributions  # [reply]
    nexts: Distributions  # [reply] nodes of the next stage
    fallback: Ints  # [node]

    def take(self, nodes: Ints) -> "ObserverNodes":
        reply = self.replies.positions(nodes)[0]
        mixes = self.guesses.take(reply), self.nexts.take(reply)
        return ObserverNodes(self.replies.take(nodes), *mixes, self.fallback[nodes])

    @property
    def onward(self) -> Ragged:
        """node -> the next nodes of the replies that it lists."""
        return Ragged(self.nexts.start[self.replies.start], self.nexts.items)


class SwarmNodes(NamedTuple):
    """Swarm nodes. Given the node, the state has the node's belief, whatever was shown before.

    All moves of a node show one observation. Having seen the next state, the swarm draws its next
    node in private, by a *link*.
    """

    beliefs: Distributions  # [node] states
    moves: Distributions  # [node] moves, each with its probability in its own state
    links: (
        Distributions  # [node] next nodes, each with its probability in the next state `link_state`
    )
    link_state: Ints  # [entry of links]

    def take(self, nodes: Ints) -> "SwarmNodes":
        states = self.link_state[self.links.support.entries(nodes).items]
        return SwarmNodes(
            self.beliefs.take(nodes), self.moves.take(nodes), self.links.take(nodes), states
        )

    @property
    def onward(self) -> Ragged:
        """node -> the next nodes of its links."""
        return self.links.support


@kernel
def alpha_vectors(
    rules: StageArrays, nodes: ObserverNodes, fallbacks: ObserverNodes, ahead: Floats
) -> Floats:
    """α[node, state]: what the swarm's best response earns from there. `ahead` is the next α."""
    alpha = np.full((len(nodes.fallback), len(rules.payoff)), -np.inf)
    listed = np.full(rules.observations, -1)
    for n in range(len(alpha)):
        for reply in range(nodes.replies.start[n], nodes.replies.start[n + 1]):
            listed[nodes.replies.items[reply]] = reply
        default = fallbacks.replies.start[nodes.fallback[n]]
        for m in range(len(rules.state)):
            s, reply = rules.state[m], listed[rules.shows[m]]
            if reply >= 0:
                worth = _worth(rules, m, nodes.guesses, nodes.nexts, reply, ahead)
            else:
                reply = default + rules.shows[m]
                worth = _worth(rules, m, fallbacks.guesses, fallbacks.nexts, reply, ahead)
            alpha[n, s] = max(alpha[n, s], worth)
        for reply in range(nodes.replies.start[n], nodes.replies.start[n + 1]):
            listed[nodes.replies.items[reply]] = -1
    return alpha


@inlined
def _worth(
    rules: StageArrays,
    m: int,
    guesses: Distributions,
    nexts: Distributions,
    reply: int,
    ahead: Floats,
) -> float:
    worth: float = rules.reward[m] + MARGIN * abs(rules.reward[m])
    for k in range(guesses.start[reply], guesses.start[reply + 1]):
        paid = rules.payoff[rules.state[m], guesses.items[k]]
        worth += guesses.weight[k] * (paid + MARGIN * abs(paid))
    successors = rules.successors
    for k in range(nexts.start[reply], nexts.start[reply + 1]):
        for j in range(successors.start[m], successors.start[m + 1]):
            worth += (
                nexts.weight[k] * successors.weight[j] * ahead[nexts.items[k], successors.items[j]]
            )
    return worth


class SwarmValues(NamedTuple):
    """Swarm nodes as the stage before sees them."""

    beliefs: Distributions
    worth: Floats  # [node, 3] what it is sure to earn; the least and most that a play from it earns


SURE, LEAST, MOST = range(3)
_ROUNDING = 2.0**-48  # mass out of place by this share is float64's own, as in any other sum


@kernel
def lower_values(rules: StageArrays, nodes: SwarmNodes, ahead: SwarmValues, states: int) -> Floats:
    """Each node's `SwarmValues.worth`. It earns the first even if the observer is told every node.

    A next node should receive the next stage's `states` in the proportions of its belief. Mass that
    is out of place is charged the range of what plays from that node can earn, which is the most
    that it can matter. A node whose play can get to a state with no move for it is sure of -inf.
    """
    beliefs, moves, links, successors = nodes.beliefs, nodes.moves, nodes.links, rules.successors
    worth = np.zeros((len(beliefs.start) - 1, 3))
    belief, paid = np.zeros(len(rules.payoff)), np.zeros(rules.payoff.shape[1])
    arriving, linked, received = np.zeros(states), np.zeros(states), np.zeros(states)
    for n in range(len(worth)):
        for scratch in (belief, paid, arriving, linked, received):
            scratch[:] = 0
        least, most = np.inf, -np.inf
        for k in range(moves.start[n], moves.start[n + 1]):
            m = moves.items[k]
            least = min(least, rules.reward[m] + rules.payoff[rules.state[m]].min())
            most = max(most, rules.reward[m] + rules.payoff[rules.state[m]].max())
        for k in range(beliefs.start[n], beliefs.start[n + 1]):
            belief[beliefs.items[k]] = beliefs.weight[k]
            for g in range(len(paid)):
                term = rules.payoff[beliefs.items[k], g]
                paid[g] += beliefs.weight[k] * (term - MARGIN * abs(term))
        sure = paid.min()
        for k in range(moves.start[n], moves.start[n + 1]):
            m = moves.items[k]
            mass = belief[rules.state[m]] * moves.weight[k]
            sure += mass * (rules.reward[m] - MARGIN * abs(rules.reward[m]))
            for j in range(successors.start[m], successors.start[m + 1]):
                arriving[successors.items[j]] += mass * successors.weight[j]
        worth[n, LEAST], worth[n, MOST] = (np.inf, -np.inf) if states else (least, most)
        first, total = links.start[n], 0.0
        for k in range(links.start[n], links.start[n + 1]):  # those to one node are adjacent
            target, s = links.items[k], nodes.link_state[k]
            linked[s] += links.weight[k]
            received[s] += arriving[s] * links.weight[k]
            total += arriving[s] * links.weight[k]
            if k + 1 < links.start[n + 1] and links.items[k + 1] == target:
                continue
            misplaced, then = -_ROUNDING * total, ahead.worth[target]
            for j in range(ahead.beliefs.start[target], ahead.beliefs.start[target + 1]):
                s = ahead.beliefs.items[j]
                misplaced += abs(received[s] - total * ahead.beliefs.weight[j])
                received[s] = 0
            sure += total * then[SURE] - max(misplaced, 0.0) / 2 * (then[MOST] - then[LEAST])
            worth[n, LEAST] = min(worth[n, LEAST], least + then[LEAST])
            worth[n, MOST] = max(worth[n, MOST], most + then[MOST])
            for j in range(first, k + 1):
                sure = -np.inf if received[nodes.link_state[j]] > 0 else sure
            first, total = k + 1, 0.0
        for s in range(states):
            sure = -np.inf if arriving[s] > 0 and linked[s] == 0 else sure
        worth[n, SURE] = sure
    return worth


def occupancy(stages: Sequence[Stage], nodes: Sequence[SwarmNodes]) -> list[Floats]:
    """[stage][entry of moves] the probability of that node, state and move, from the opening on."""
    reach, found = np.ones((1, 1)), []  # [node, state]
    for t, (stage, (_, moves, links, link_state)) in enumerate(zip(stages, nodes, strict=True)):
        found.append(reach[moves.owner, stage.state[moves.items]] * moves.weight)
        if t + 1 < len(stages):
            link, entry = stage.successors.positions(moves.items)
            arriving = np.zeros((moves.rows, stages[t + 1].states))
            where = moves.owner[entry], stage.successors.items[link]
            np.add.at(arriving, where, found[-1][entry] * stage.chance[link])
            reach = np.zeros((nodes[t + 1].moves.rows, stages[t + 1].states))
            flow = arriving[links.owner, link_state] * links.weight
            np.add.at(reach, (links.items, link_state), flow)
    return found
