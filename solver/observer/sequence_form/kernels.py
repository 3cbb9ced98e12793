"""The passes over a shard's slice. They are all the arithmetic of the explicit methods.

Two vectors share one index: `mass` flows forward and `value` flows backward. An entry is a swarm
node (stage, memory, state) or a *slot* (observer node, state). A decision d moves its share of its
node's mass to one slot and to its successors' nodes, and is worth

    q[d] = reward[d] + value[slot[d]] + Σ chance · value[successor].

Policies are weights that need not sum to 1: a node plays in proportion, or uniformly if all are 0.
Indices are unsigned, which spares numba a test for negative ones, and shifts rely on wrap-around.

The kernels that prove a bound move each reward and payoff against it by `MARGIN`.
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


class SwarmSide(NamedTuple):
    """Like memories share a *pattern*; each one's shifts turn its indices into their own."""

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


class ObserverSide(NamedTuple):
    """The observer nodes with a choice, called infosets. A *doubt* is a set of possible states."""

    doubt: Ints  # [watcher]
    first_slot: Ints  # [watcher] in the vectors
    first_choice: Ints  # [watcher] in the policy
    first_state: Ints  # [doubt + 1]
    row: Ints  # [state of a doubt] where its payoffs start
    first_guess: Ints  # [doubt + 1]
    guess: Ints  # [guess of a doubt] its column among the payoffs
    payoff: Floats


class Rule(NamedTuple):
    """One iteration's coefficients of discounted, predictive regret matching."""

    keep_positive: float  # of the regret so far
    keep_negative: float
    optimism: float  # how much of the latest regret is expected to recur
    scale: float  # counts regret in typical payoffs, which keeps it within float32's range
    most_gain: float  # so that one try of a prohibitive option does not outweigh all later regret
    weight: float  # in the average
    weight_before: float  # the sum of the earlier weights
    everywhere: bool  # whether to update the memories that no mass reaches, too


class Learner(NamedTuple):
    """The observer's regret minimisers. A watcher that no mass reaches has nothing to learn."""

    regret: Floats  # [choice]
    policy: Floats  # [choice]
    average: Floats  # [choice]
    counted: Floats  # [watcher] the weight up to which its average includes its policy
    stirred: Flags  # [watcher] whether mass reached it last time, so that it still expects some


@inlined
def _moved(term: float, margin: float) -> float:
    return term + margin * abs(term) if margin else term


@kernel
def deliver(vector: Floats, entries: Ints, arriving: Floats, kept: float) -> None:
    """Put another shard's numbers in these entries: on top of what is there if `kept` is 1."""
    for i in range(len(entries)):
        vector[Index(entries[i])] = kept * vector[Index(entries[i])] + arriving[i]


@kernel
def push(
    side: SwarmSide,
    memories: tuple[int, int],
    policy: Floats,
    mass: Floats,
    grain: float,
    average: Floats,
    weight: float,
) -> float:
    """Move mass forward, add `weight` times the occupancy to `average`, and return the rewards.

    With `grain` 1, flows are rounded to multiples of 2^-52. Their sums are then exact, so the
    iterates are the same bit for bit however the game is sharded. With 0 they are not rounded.
    """
    earned = 0.0
    for z in range(Index(memories[0]), Index(memories[1])):
        pattern, shift = side.pattern[z], side.decision_shift[z]
        slots, targets, earned_here = side.slot_shift[z], side.target_shift[z], 0.0
        for node in range(side.first_node[pattern], side.first_node[pattern + ONE]):
            here = mass[side.node_shift[z] + node]
            if here == 0:
                continue
            first, end = side.first_decision[node], side.first_decision[node + ONE]
            total = 0.0
            for d in range(first, end):
                total += policy[shift + d]
            even = 0.0 if total > 0 else here / (end - first)
            scale = here / total if total > 0 else 0.0
            for d in range(first, end):
                flow = (policy[shift + d] * scale + even + grain) - grain
                if flow == 0:
                    continue
                if weight:
                    average[shift + d] += weight * flow
                earned_here += flow * _moved(side.reward[d], -MARGIN)
                mass[slots + side.slot[d]] += flow
                mass[targets + side.target[d]] += (flow * side.chance[d] + grain) - grain
                for k in range(side.first_other[d], side.first_other[d + ONE]):
                    share = (flow * side.other_chance[k] + grain) - grain
                    mass[targets + side.other_target[k]] += share
        earned += earned_here
    return earned


@inlined
def _worth(side: SwarmSide, z: Index, value: Floats, q: Floats, margin: float) -> None:
    """q[d] for the decisions of one memory's pattern, stored from q[0] on."""
    pattern, slots, targets = side.pattern[z], side.slot_shift[z], side.target_shift[z]
    first = side.first_decision[side.first_node[pattern]]
    end = side.first_decision[side.first_node[pattern + ONE]]
    for d in range(first, end):
        ahead = side.chance[d] * value[targets + side.target[d]]
        q[d - first] = _moved(side.reward[d], margin) + value[slots + side.slot[d]] + ahead
    if side.first_other[first] != side.first_other[end]:
        for d in range(first, end):
            for k in range(side.first_other[d], side.first_other[d + ONE]):
                q[d - first] += side.other_chance[k] * value[targets + side.other_target[k]]


@inlined
def _match(
    q: Floats, at: Index, count: Index, regret: Floats, policy: Floats, to: Index, rule: Rule
) -> float:
    """Update one maximiser whose options are worth q[at:], and return its new policy's worth."""
    total = worth = 0.0
    for i in range(count):
        total += policy[to + i]
        worth += policy[to + i] * q[at + i]
    before = worth / total
    total = worth = 0.0
    for i in range(count):
        gain, old = (q[at + i] - before) * rule.scale, regret[to + i]
        gain = min(max(gain, -_WORST_LOSS), rule.most_gain)
        new = old * (rule.keep_positive if old > 0 else rule.keep_negative) + gain
        regret[to + i] = new
        policy[to + i] = max(max(new, new * rule.keep_negative) + rule.optimism * gain, 0.0)
        total += policy[to + i]
        worth += policy[to + i] * q[at + i]
    if total > 0:
        return worth / total
    best = _greatest(q, at, count)  # with no regret, any policy will do: share out the best options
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
def _reached(mass: Floats, first: Index, count: Index) -> bool:
    total = 0.0
    for i in range(count):
        total += mass[first + i]
    return total > 0


@kernel
def learn_moves(
    side: SwarmSide,
    memories: tuple[int, int],
    mass: Floats,
    value: Floats,
    q: Floats,
    regret: Floats,
    policy: Floats,
    rule: Rule,
) -> None:
    """Go backward, updating the regret minimiser at each swarm node on its Q-values."""
    for back in range(memories[1] - memories[0]):
        z = Index(memories[1] - 1 - back)
        pattern = side.pattern[z]
        nodes = side.first_node[pattern], side.first_node[pattern + ONE]
        if not (
            rule.everywhere or _reached(mass, side.node_shift[z] + nodes[0], nodes[1] - nodes[0])
        ):
            continue
        _worth(side, z, value, q, 0.0)
        base = side.first_decision[nodes[0]]
        for node in range(nodes[0], nodes[1]):
            first = side.first_decision[node]
            count, to = side.first_decision[node + ONE] - first, side.decision_shift[z] + first
            worth = q[first - base]
            if count > ONE:
                worth = _match(q, first - base, count, regret, policy, to, rule)
            value[side.node_shift[z] + node] = worth


@kernel
def best_moves(
    side: SwarmSide, memories: tuple[int, int], value: Floats, q: Floats, choice: Floats
) -> None:
    """The swarm's best response by backward induction. It is stored if `choice` has room."""
    for back in range(memories[1] - memories[0]):
        z = Index(memories[1] - 1 - back)
        _worth(side, z, value, q, MARGIN)
        pattern = side.pattern[z]
        base = side.first_decision[side.first_node[pattern]]
        for node in range(side.first_node[pattern], side.first_node[pattern + ONE]):
            first = side.first_decision[node]
            count, to = side.first_decision[node + ONE] - first, side.decision_shift[z] + first
            value[side.node_shift[z] + node] = best = _greatest(q, first - base, count)
            if len(choice):
                _choose(q, first - base, count, best, choice, to)


@inlined
def _choose(q: Floats, at: Index, count: Index, best: float, choice: Floats, to: Index) -> None:
    """Store the first option that is worth `best`, as a policy."""
    left = 1.0
    for i in range(count):
        choice[to + i] = left if q[at + i] == best else 0.0
        left -= choice[to + i]


@inlined
def _savings(side: ObserverSide, w: Index, mass: Floats, q: Floats, margin: float) -> Index:
    """q[i] = minus what guess i pays on the watcher's mass. Returns the number of guesses."""
    doubt = side.doubt[w]
    first, states = side.first_guess[doubt], side.first_state[doubt]
    count: Index = side.first_guess[doubt + ONE] - first
    for i in range(count):
        q[i] = 0.0
    for s in range(states, side.first_state[doubt + ONE]):
        here, row = mass[side.first_slot[w] + s - states], side.row[s]
        if here != 0:
            for i in range(count):
                q[i] -= here * _moved(side.payoff[row + side.guess[first + i]], margin)
    return count


@inlined
def _expose(side: ObserverSide, w: Index, policy: Floats, value: Floats, margin: float) -> None:
    """Set the watcher's slots to what its policy pays in each state."""
    doubt, to = side.doubt[w], side.first_choice[w]
    first, states = side.first_guess[doubt], side.first_state[doubt]
    count, end = side.first_guess[doubt + ONE] - first, side.first_state[doubt + ONE]
    slots, total = side.first_slot[w] - states, 0.0
    for i in range(count):
        total += policy[to + i]
    for s in range(states, end):
        value[slots + s] = 0.0
    for i in range(count):
        if policy[to + i] > 0 or total == 0:
            share = policy[to + i] / total if total > 0 else 1 / count
            for s in range(states, end):
                paid = side.payoff[side.row[s] + side.guess[first + i]]
                value[slots + s] += share * _moved(paid, margin)


@kernel
def expose(side: ObserverSide, policy: Floats, value: Floats, margin: float) -> None:
    """Set every slot to what the observer's policy pays there."""
    for w in range(Index(len(side.doubt))):
        _expose(side, w, policy, value, margin)


@kernel
def learn_guesses(
    side: ObserverSide, mass: Floats, value: Floats, q: Floats, learner: Learner, rule: Rule
) -> None:
    """Update the regret minimiser at each watcher, and expose the policies that change."""
    for w in range(Index(len(side.doubt))):
        doubt = side.doubt[w]
        states = side.first_state[doubt + ONE] - side.first_state[doubt]
        reached = _reached(mass, side.first_slot[w], states)
        if reached or learner.stirred[w]:
            learner.stirred[w] = reached
            _catch_up(side, w, learner, rule.weight_before)
            count = _savings(side, w, mass, q, 0.0)
            _match(q, ZERO, count, learner.regret, learner.policy, side.first_choice[w], rule)
            _expose(side, w, learner.policy, value, 0.0)


@inlined
def _catch_up(side: ObserverSide, w: Index, learner: Learner, weight: float) -> Index:
    """Add a watcher's policy to its average, for all the weight since it last changed."""
    doubt, to, total = side.doubt[w], side.first_choice[w], 0.0
    count: Index = side.first_guess[doubt + ONE] - side.first_guess[doubt]
    for i in range(count):
        total += learner.policy[to + i]
    scale = (weight - learner.counted[w]) / total
    learner.counted[w] = weight
    for i in range(count):
        learner.average[to + i] += scale * learner.policy[to + i]
    return count


@inlined
def _trim(weights: Floats, first: Index, count: Index, least: float) -> None:
    bar = least * _greatest(weights, first, count)
    for i in range(count):
        weights[first + i] = 0.0 if weights[first + i] < bar else weights[first + i]


@kernel
def settle(
    swarm: SwarmSide,
    average: Floats,
    observer: ObserverSide,
    learner: Learner,
    weight: float,
    least: float,
) -> None:
    """Bring the averages up to date, and drop options with under `least` of a node's top weight."""
    for z in range(Index(len(swarm.pattern))):
        pattern = swarm.pattern[z]
        for node in range(swarm.first_node[pattern], swarm.first_node[pattern + ONE]):
            first, end = swarm.first_decision[node], swarm.first_decision[node + ONE]
            _trim(average, swarm.decision_shift[z] + first, end - first, least)
    for w in range(Index(len(observer.doubt))):
        count = _catch_up(observer, w, learner, weight)
        _trim(learner.average, observer.first_choice[w], count, least)


@kernel
def best_guesses(side: ObserverSide, mass: Floats, q: Floats, choice: Floats) -> float:
    """What the observer's best response pays. It is stored if `choice` has room."""
    paid = lost = 0.0
    for w in range(Index(len(side.doubt))):
        count = _savings(side, w, mass, q, -MARGIN)
        best = _greatest(q, ZERO, count)
        if len(choice):
            _choose(q, ZERO, count, best, choice, side.first_choice[w])
        term = -best - lost  # Kahan's sum: there are millions of terms
        total = paid + term
        lost = (total - paid) - term
        paid = total
    return paid
