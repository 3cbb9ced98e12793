"""The forward and backward passes over a slice: all the arithmetic of the explicit methods.

The swarm decides at *nodes* (stage, memory, state), and a *decision* is a node with one of its
moves. The observer decides at information sets, and a *choice* is one with one of its guesses. An
information set's *support* is the states that it leaves possible, and it has a *slot* for each.

Two vectors have an entry for each node and each slot. The forward pass fills `reach` with the
probability that play gets there. The backward pass fills `value` with what the swarm earns from
there on, where decision d has the action value

    q[d] = reward[d] + value[slot[d]] + Σ chance · value[successor].

A policy is weights that need not sum to 1. It plays in proportion, or uniformly if all are 0.
Indices are unsigned, which spares numba a test for negative ones, and shifts rely on wrap-around.
The kernels that prove a bound move each reward and payoff against it by `MARGIN` of its size.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, inlined, kernel
from feint.solver.observer.model import MARGIN

if TYPE_CHECKING:
    Index = int
else:
    Index = np.uint64
ZERO, ONE = Index(0), Index(1)
_WORST_LOSS = 1e30  # regret stays finite in float32


class SwarmArrays(NamedTuple):
    """The swarm's decisions. Like memories share one *pattern* of nodes and decisions.

    A memory's shifts, added to its pattern's indices, give its own places in the arrays.
    """

    pattern: Ints  # [memory]
    node_shift: Ints  # [memory] pattern node -> vector
    decision_shift: Ints  # [memory] pattern decision -> policy
    slot_shift: Ints  # [memory] slot -> vector
    target_shift: Ints  # [memory] target -> vector
    first_node: Ints  # [pattern + 1]
    first_decision: Ints  # [pattern node + 1]
    reward: Floats  # [pattern decision], with the payoff of a forced guess
    slot: Ints  # [pattern decision] 0, whose value stays 0, where the guess is forced
    target: Ints  # [pattern decision] its first successor
    chance: Floats  # [pattern decision] of that successor
    first_other: Ints  # [pattern decision + 1] its other successors
    other_target: Ints
    other_chance: Floats


class ObserverArrays(NamedTuple):
    """The information sets at which more than one guess is worth making."""

    support: Ints  # [infoset]
    first_slot: Ints  # [infoset] in the vectors
    first_choice: Ints  # [infoset] in the policy
    first_state: Ints  # [support + 1]
    row: Ints  # [state of a support] where its payoffs start
    first_guess: Ints  # [support + 1]
    guess: Ints  # [guess of a support] its column among the payoffs
    payoff: Floats


class Coefficients(NamedTuple):
    """One iteration's coefficients of discounted, predictive regret matching."""

    keep_positive: float  # the discount on positive regret
    keep_negative: float  # and on negative regret
    optimism: float  # how much of the latest regret is expected to recur
    scale: float  # counts regret in typical payoffs, which keeps it within float32's range
    most_gain: float  # so that one try of a prohibitive action cannot outweigh all later regret
    weight: float  # in the average
    weight_before: float  # the sum of the earlier weights
    everywhere: bool  # whether to update unreached memories too


class ObserverRegrets(NamedTuple):
    """The observer's regret minimiser at each information set."""

    regret: Floats  # [choice]
    policy: Floats  # [choice]
    average: Floats  # [choice]
    averaged_to: Floats  # [infoset] the total weight at its last update of the average
    was_reached: Flags  # [infoset] in the last iteration


@inlined
def _with_margin(term: float, margin: float) -> float:
    return term + margin * abs(term) if margin else term


@kernel
def scatter(vector: Floats, entries: Ints, arriving: Floats, keep: float) -> None:
    """Add another shard's numbers to these entries if `keep` is 1, or replace them if it is 0."""
    for i in range(len(entries)):
        vector[Index(entries[i])] = keep * vector[Index(entries[i])] + arriving[i]


@kernel
def forward_pass(
    side: SwarmArrays,
    memories: tuple[int, int],
    policy: Floats,
    reach: Floats,
    rounder: float,
    average: Floats,
    weight: float,
) -> float:
    """Carry `reach` through some memories, and return the rewards that they earn in expectation.

    `weight` times each decision's occupancy is added to `average`. Adding and subtracting a
    `rounder` of 1 rounds a probability to a multiple of 2^-52. Sums of those are exact, so `reach`
    is then the same bit for bit however the game is sharded. A `rounder` of 0 does nothing.
    """
    earned = 0.0
    for memory in range(Index(memories[0]), Index(memories[1])):
        pattern, shift = side.pattern[memory], side.decision_shift[memory]
        slots, targets, subtotal = side.slot_shift[memory], side.target_shift[memory], 0.0
        for node in range(side.first_node[pattern], side.first_node[pattern + ONE]):
            here = reach[side.node_shift[memory] + node]
            if here == 0:
                continue
            first, end = side.first_decision[node], side.first_decision[node + ONE]
            total = 0.0
            for d in range(first, end):
                total += policy[shift + d]
            even = 0.0 if total > 0 else here / (end - first)
            scale = here / total if total > 0 else 0.0
            for d in range(first, end):
                flow = (policy[shift + d] * scale + even + rounder) - rounder
                if flow == 0:
                    continue
                if weight:
                    average[shift + d] += weight * flow
                subtotal += flow * _with_margin(side.reward[d], -MARGIN)
                reach[slots + side.slot[d]] += flow
                reach[targets + side.target[d]] += (flow * side.chance[d] + rounder) - rounder
                for k in range(side.first_other[d], side.first_other[d + ONE]):
                    share = (flow * side.other_chance[k] + rounder) - rounder
                    reach[targets + side.other_target[k]] += share
        earned += subtotal
    return earned


@inlined
def _action_values(
    side: SwarmArrays, memory: Index, value: Floats, q: Floats, margin: float
) -> None:
    """q[d] for the decisions of one memory's pattern, stored from q[0] on."""
    pattern = side.pattern[memory]
    slots, targets = side.slot_shift[memory], side.target_shift[memory]
    first = side.first_decision[side.first_node[pattern]]
    end = side.first_decision[side.first_node[pattern + ONE]]
    for d in range(first, end):
        ahead = side.chance[d] * value[targets + side.target[d]]
        q[d - first] = _with_margin(side.reward[d], margin) + value[slots + side.slot[d]] + ahead
    if side.first_other[first] != side.first_other[end]:
        for d in range(first, end):
            for k in range(side.first_other[d], side.first_other[d + ONE]):
                q[d - first] += side.other_chance[k] * value[targets + side.other_target[k]]


@inlined
def _match_regrets(
    q: Floats,
    at: Index,
    count: Index,
    regret: Floats,
    policy: Floats,
    to: Index,
    step: Coefficients,
) -> float:
    """One step of regret matching for `count` actions, whose values start at q[at].

    Their regrets and policy start at `to`. Returns the expected value under the new policy.
    """
    total = expected = 0.0
    for i in range(count):
        total += policy[to + i]
        expected += policy[to + i] * q[at + i]
    before = expected / total
    total = expected = 0.0
    for i in range(count):
        gain, old = (q[at + i] - before) * step.scale, regret[to + i]
        gain = min(max(gain, -_WORST_LOSS), step.most_gain)
        new = old * (step.keep_positive if old > 0 else step.keep_negative) + gain
        regret[to + i] = new
        policy[to + i] = max(max(new, new * step.keep_negative) + step.optimism * gain, 0.0)
        total += policy[to + i]
        expected += policy[to + i] * q[at + i]
    if total > 0:
        return expected / total
    best = _greatest(q, at, count)  # with no regret, play the best actions evenly
    for i in range(count):
        policy[to + i] = 1.0 if q[at + i] == best else 0.0
    return best


@inlined
def _greatest(q: Floats, at: Index, count: Index) -> float:
    best: float = q[at]
    for i in range(count):
        best = max(best, q[at + i])
    return best


@inlined
def _reached(reach: Floats, first: Index, count: Index) -> bool:
    total = 0.0
    for i in range(count):
        total += reach[first + i]
    return total > 0


@kernel
def update_swarm(
    side: SwarmArrays,
    memories: tuple[int, int],
    reach: Floats,
    value: Floats,
    q: Floats,
    regret: Floats,
    policy: Floats,
    step: Coefficients,
) -> None:
    """The backward pass of regret matching: update each swarm node on its action values."""
    for back in range(memories[1] - memories[0]):
        memory = Index(memories[1] - 1 - back)
        pattern = side.pattern[memory]
        nodes = side.first_node[pattern], side.first_node[pattern + ONE]
        if not (
            step.everywhere
            or _reached(reach, side.node_shift[memory] + nodes[0], nodes[1] - nodes[0])
        ):
            continue
        _action_values(side, memory, value, q, 0.0)
        base = side.first_decision[nodes[0]]
        for node in range(nodes[0], nodes[1]):
            first = side.first_decision[node]
            count, to = side.first_decision[node + ONE] - first, side.decision_shift[memory] + first
            expected = q[first - base]
            if count > ONE:
                expected = _match_regrets(q, first - base, count, regret, policy, to, step)
            value[side.node_shift[memory] + node] = expected


@kernel
def swarm_best_response(
    side: SwarmArrays, memories: tuple[int, int], value: Floats, q: Floats, response: Floats
) -> None:
    """The backward pass of a best response, which is stored unless `response` is empty."""
    for back in range(memories[1] - memories[0]):
        memory = Index(memories[1] - 1 - back)
        _action_values(side, memory, value, q, MARGIN)
        pattern = side.pattern[memory]
        base = side.first_decision[side.first_node[pattern]]
        for node in range(side.first_node[pattern], side.first_node[pattern + ONE]):
            first = side.first_decision[node]
            count, to = side.first_decision[node + ONE] - first, side.decision_shift[memory] + first
            value[side.node_shift[memory] + node] = best = _greatest(q, first - base, count)
            if len(response):
                _store_argmax(q, first - base, count, best, response, to)


@inlined
def _store_argmax(
    q: Floats, at: Index, count: Index, best: float, response: Floats, to: Index
) -> None:
    """Store the pure policy that plays the first action whose value is `best`."""
    left = 1.0
    for i in range(count):
        response[to + i] = left if q[at + i] == best else 0.0
        left -= response[to + i]


@inlined
def _guess_values(
    side: ObserverArrays, infoset: Index, reach: Floats, q: Floats, margin: float
) -> Index:
    """q[i] = guess i's counterfactual value to the observer. Returns the number of guesses."""
    support = side.support[infoset]
    first, states = side.first_guess[support], side.first_state[support]
    count: Index = side.first_guess[support + ONE] - first
    for i in range(count):
        q[i] = 0.0
    for s in range(states, side.first_state[support + ONE]):
        here, row = reach[side.first_slot[infoset] + s - states], side.row[s]
        if here != 0:
            for i in range(count):
                q[i] -= here * _with_margin(side.payoff[row + side.guess[first + i]], margin)
    return count


@inlined
def _evaluate_infoset(
    side: ObserverArrays, infoset: Index, policy: Floats, value: Floats, margin: float
) -> None:
    """Set the values of an information set's slots to what the policy pays in each state."""
    support, to = side.support[infoset], side.first_choice[infoset]
    first, states = side.first_guess[support], side.first_state[support]
    count, end = side.first_guess[support + ONE] - first, side.first_state[support + ONE]
    slots, total = side.first_slot[infoset] - states, 0.0
    for i in range(count):
        total += policy[to + i]
    for s in range(states, end):
        value[slots + s] = 0.0
    for i in range(count):
        if policy[to + i] > 0 or total == 0:
            share = policy[to + i] / total if total > 0 else 1 / count
            for s in range(states, end):
                paid = side.payoff[side.row[s] + side.guess[first + i]]
                value[slots + s] += share * _with_margin(paid, margin)


@kernel
def evaluate_observer(side: ObserverArrays, policy: Floats, value: Floats, margin: float) -> None:
    """Set the value of every slot to what the observer's policy pays there."""
    for infoset in range(Index(len(side.support))):
        _evaluate_infoset(side, infoset, policy, value, margin)


@kernel
def update_observer(
    side: ObserverArrays,
    reach: Floats,
    value: Floats,
    q: Floats,
    regrets: ObserverRegrets,
    step: Coefficients,
) -> None:
    """One step of regret matching at each information set, and the new values of its slots.

    An unreached one has no regret to add. It is updated once more, to drop its optimistic term.
    """
    for infoset in range(Index(len(side.support))):
        support = side.support[infoset]
        states = side.first_state[support + ONE] - side.first_state[support]
        reached = _reached(reach, side.first_slot[infoset], states)
        if reached or regrets.was_reached[infoset]:
            regrets.was_reached[infoset] = reached
            _update_average(side, infoset, regrets, step.weight_before)
            count = _guess_values(side, infoset, reach, q, 0.0)
            _match_regrets(
                q, ZERO, count, regrets.regret, regrets.policy, side.first_choice[infoset], step
            )
            _evaluate_infoset(side, infoset, regrets.policy, value, 0.0)


@inlined
def _update_average(
    side: ObserverArrays, infoset: Index, regrets: ObserverRegrets, weight: float
) -> Index:
    """Add the policy to the average, with the weight of all iterations since it last changed."""
    support, to, total = side.support[infoset], side.first_choice[infoset], 0.0
    count: Index = side.first_guess[support + ONE] - side.first_guess[support]
    for i in range(count):
        total += regrets.policy[to + i]
    scale = (weight - regrets.averaged_to[infoset]) / total
    regrets.averaged_to[infoset] = weight
    for i in range(count):
        regrets.average[to + i] += scale * regrets.policy[to + i]
    return count


@inlined
def _trim(weights: Floats, first: Index, count: Index, least: float) -> None:
    bar = least * _greatest(weights, first, count)
    for i in range(count):
        weights[first + i] = 0.0 if weights[first + i] < bar else weights[first + i]


@kernel
def finish_averages(
    swarm: SwarmArrays,
    average: Floats,
    observer: ObserverArrays,
    regrets: ObserverRegrets,
    weight: float,
    least: float,
) -> None:
    """Bring the averages up to date, and drop actions with under `least` of the top weight."""
    for memory in range(Index(len(swarm.pattern))):
        pattern = swarm.pattern[memory]
        for node in range(swarm.first_node[pattern], swarm.first_node[pattern + ONE]):
            first, end = swarm.first_decision[node], swarm.first_decision[node + ONE]
            _trim(average, swarm.decision_shift[memory] + first, end - first, least)
    for infoset in range(Index(len(observer.support))):
        count = _update_average(observer, infoset, regrets, weight)
        _trim(regrets.average, observer.first_choice[infoset], count, least)


@kernel
def observer_best_response(
    side: ObserverArrays, reach: Floats, q: Floats, response: Floats
) -> float:
    """What the observer's best response pays. It is stored unless `response` is empty."""
    paid = lost = 0.0
    for infoset in range(Index(len(side.support))):
        count = _guess_values(side, infoset, reach, q, -MARGIN)
        best = _greatest(q, ZERO, count)
        if len(response):
            _store_argmax(q, ZERO, count, best, response, side.first_choice[infoset])
        term = -best - lost  # Kahan's sum: there are millions of terms
        total = paid + term
        lost = (total - paid) - term
        paid = total
    return paid
