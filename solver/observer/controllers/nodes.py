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
from feint.solver.observer.controllers.distributions import ONLY, Distributions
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
        return cls(
            state=stage.state,
            shows=stage.shows,
            reward=stage.reward,
            successors=Distributions.over(stage.successors, stage.chance),
            payoff=stage.payoff,
            observations=stage.observations,
        )


def with_opening(model: Model) -> list[Stage]:
    """The opening, and then the model's stages."""
    opening = Stage(
        moves=Ragged.single(ONLY),
        reward=np.zeros(1),
        successors=Ragged.single(np.arange(len(model.prior))),
        chance=model.prior,
        payoff=np.zeros((1, 1)),
        observations=1,
    )
    return [opening, *model.stages]


class ObserverNodes(NamedTuple):
    """The observer's controller nodes. A *reply* to an observation draws a guess and the next node.

    A node lists some replies. To other observations it replies as its fallback, which lists all.
    """

    replies: Ragged  # node -> observations
    guesses: Distributions  # [reply]
    transitions: Distributions  # [reply] nodes of the next stage
    fallback: Ints  # [node]

    def take(self, nodes: Ints) -> "ObserverNodes":
        reply = self.replies.entries(nodes).items
        return ObserverNodes(
            replies=self.replies.take(nodes),
            guesses=self.guesses.take(reply),
            transitions=self.transitions.take(reply),
            fallback=self.fallback[nodes],
        )


class SwarmNodes(NamedTuple):
    """The swarm's controller nodes. Given the node, the state has the node's belief, whatever was
    shown before.

    All moves of a node show one observation. Having seen the next state, the swarm draws its next
    node in private.
    """

    beliefs: Distributions  # [node] states
    moves: Distributions  # [node] moves, each with its probability in its own state
    transitions: Distributions  # [node] next nodes, each with its probability in one next state
    next_state: Ints  # [entry of transitions] that state

    def take(self, nodes: Ints) -> "SwarmNodes":
        return SwarmNodes(
            beliefs=self.beliefs.take(nodes),
            moves=self.moves.take(nodes),
            transitions=self.transitions.take(nodes),
            next_state=self.next_state[self.transitions.support.entries(nodes).items],
        )


@kernel
def alpha_vectors(
    stage: StageArrays, nodes: ObserverNodes, fallbacks: ObserverNodes, ahead: Floats
) -> Floats:
    """α[node, state]: what the swarm's best response earns from there. `ahead` is the next α.

        α_n(s) = max over the moves m in s of  reward_m + E payoff[s, g] + E α_n'(s'),

    where n's reply to what m shows draws the guess g and the next node n', and m draws s'.
    """
    alpha = np.full((len(nodes.fallback), len(stage.payoff)), -np.inf)
    listed = np.full(stage.observations, -1)
    for n in range(len(alpha)):
        for reply in range(nodes.replies.start[n], nodes.replies.start[n + 1]):
            listed[nodes.replies.items[reply]] = reply
        default = fallbacks.replies.start[nodes.fallback[n]]
        for m in range(len(stage.state)):
            s, reply = stage.state[m], listed[stage.shows[m]]
            if reply >= 0:
                value = _move_value(stage, m, nodes, reply, ahead)
            else:
                value = _move_value(stage, m, fallbacks, default + stage.shows[m], ahead)
            alpha[n, s] = max(alpha[n, s], value)
        for reply in range(nodes.replies.start[n], nodes.replies.start[n + 1]):
            listed[nodes.replies.items[reply]] = -1
    return alpha


@inlined
def _move_value(
    stage: StageArrays, m: int, nodes: ObserverNodes, reply: int, ahead: Floats
) -> float:
    guesses, transitions, successors = nodes.guesses, nodes.transitions, stage.successors
    value: float = stage.reward[m] + MARGIN * abs(stage.reward[m])
    for k in range(guesses.start[reply], guesses.start[reply + 1]):
        paid = stage.payoff[stage.state[m], guesses.items[k]]
        value += guesses.weight[k] * (paid + MARGIN * abs(paid))
    for k in range(transitions.start[reply], transitions.start[reply + 1]):
        for j in range(successors.start[m], successors.start[m + 1]):
            chance = transitions.weight[k] * successors.weight[j]
            value += chance * ahead[transitions.items[k], successors.items[j]]
    return value


class LowerValues(NamedTuple):
    """What swarm nodes earn."""

    value: Floats  # [node] in expectation, even against an observer who is told every node
    least: Floats  # [node] the least that any one play from it earns
    most: Floats  # [node] and the most


NO_VALUES = LowerValues(value=np.zeros(0), least=np.zeros(0), most=np.zeros(0))
_ROUNDING = 2.0**-48  # of a mass: float64's own error, which `Model.widen` allows for


@kernel
def lower_values(
    stage: StageArrays,
    nodes: SwarmNodes,
    next_beliefs: Distributions,
    ahead: LowerValues,
    next_states: int,
) -> LowerValues:
    """A node with the belief b, which sends the mass y_n(s') to each next node n, is sure of

        L = min_g Σ_s b_s payoff[s, g] + E reward + Σ_n (|y_n| L_n − d_n (most_n − least_n)).

    Here |y_n| is the sum of y_n, and d_n = ½ Σ_s' |y_n(s') − |y_n| b_n(s')| is the mass that is out
    of proportion to n's belief. It is charged the most that it can matter. If play can get to a
    state for which there is no move, L is −∞.
    """
    beliefs, moves, transitions = nodes.beliefs, nodes.moves, nodes.transitions
    successors, count = stage.successors, len(beliefs.start) - 1
    lower = LowerValues(value=np.empty(count), least=np.empty(count), most=np.empty(count))
    belief, paid = np.zeros(len(stage.payoff)), np.zeros(stage.payoff.shape[1])
    arriving, routed, sent = np.zeros(next_states), np.zeros(next_states), np.zeros(next_states)
    for n in range(count):
        for scratch in (belief, paid, arriving, routed, sent):
            scratch[:] = 0
        for k in range(beliefs.start[n], beliefs.start[n + 1]):
            belief[beliefs.items[k]] = beliefs.weight[k]
            for g in range(len(paid)):
                payoff = stage.payoff[beliefs.items[k], g]
                paid[g] += beliefs.weight[k] * (payoff - MARGIN * abs(payoff))
        value, least, most = paid.min(), np.inf, -np.inf
        for k in range(moves.start[n], moves.start[n + 1]):
            m = moves.items[k]
            mass = belief[stage.state[m]] * moves.weight[k]
            value += mass * (stage.reward[m] - MARGIN * abs(stage.reward[m]))
            least = min(least, stage.reward[m] + stage.payoff[stage.state[m]].min())
            most = max(most, stage.reward[m] + stage.payoff[stage.state[m]].max())
            for j in range(successors.start[m], successors.start[m + 1]):
                arriving[successors.items[j]] += mass * successors.weight[j]
        lower.least[n], lower.most[n] = (np.inf, -np.inf) if next_states else (least, most)
        first, total = transitions.start[n], 0.0
        for k in range(transitions.start[n], transitions.start[n + 1]):  # grouped by next node
            target, s = transitions.items[k], nodes.next_state[k]
            routed[s] += transitions.weight[k]
            sent[s] += arriving[s] * transitions.weight[k]
            total += arriving[s] * transitions.weight[k]
            if k + 1 < transitions.start[n + 1] and transitions.items[k + 1] == target:
                continue
            misplaced = _take_misplaced(sent, total, next_beliefs, target)
            spread = ahead.most[target] - ahead.least[target]
            value += total * ahead.value[target] - misplaced * spread
            lower.least[n] = min(lower.least[n], least + ahead.least[target])
            lower.most[n] = max(lower.most[n], most + ahead.most[target])
            for j in range(first, k + 1):  # what is left is in states that the next node rules out
                value = -np.inf if sent[nodes.next_state[j]] > 0 else value
            first, total = k + 1, 0.0
        for s in range(next_states):
            value = -np.inf if arriving[s] > 0 and routed[s] == 0 else value
        lower.value[n] = value
    return lower


@inlined
def _take_misplaced(sent: Floats, total: float, beliefs: Distributions, node: int) -> float:
    """d_n, beyond rounding. Clears `sent` on the states of the node's belief."""
    distance = -_ROUNDING * total
    for j in range(beliefs.start[node], beliefs.start[node + 1]):
        distance += abs(sent[beliefs.items[j]] - total * beliefs.weight[j])
        sent[beliefs.items[j]] = 0
    return max(distance, 0.0) / 2


def occupancy(stages: Sequence[Stage], nodes: Sequence[SwarmNodes]) -> list[Floats]:
    """[stage][entry of moves] the probability of that node, state and move, from the opening on."""
    reach, found = np.ones((1, 1)), []  # [node, state]
    for t, stage in enumerate(stages):
        moves, transitions, next_state = nodes[t].moves, nodes[t].transitions, nodes[t].next_state
        found.append(reach[moves.owner, stage.state[moves.items]] * moves.weight)
        if t + 1 < len(stages):
            successor, entry = stage.successors.positions(moves.items)
            arriving = np.zeros((moves.rows, stages[t + 1].states))
            where = moves.owner[entry], stage.successors.items[successor]
            np.add.at(arriving, where, found[-1][entry] * stage.chance[successor])
            reach = np.zeros((nodes[t + 1].moves.rows, stages[t + 1].states))
            flow = arriving[transitions.owner, next_state] * transitions.weight
            np.add.at(reach, (transitions.items, next_state), flow)
    return found
