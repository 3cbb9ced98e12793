"""The exact Bayes filter, for an observer that knows the swarm's policy and forgets nothing.

Episodes that have shown the same so far form a *group*, with one belief over *cases*: the swarm's
node and its state. A *play* is one move in one case. With b a belief and o the next observation,

    joint(play) ∝ b(case of the play) × probability(play) × [the play shows o]    `condition`
    posterior(state) = Σ joint(play) over the plays in that state                 `propagate`
    next b(next case) = Σ joint(play) × chance(next case | play)                  `propagate`
"""

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, inlined, kernel
from feint.solver.observer.controllers.distributions import Distributions


@kernel
def condition(
    beliefs: Distributions, parent: Ints, shown: Ints, plays: Distributions
) -> Distributions:
    """The joint of each new group, from the group it was in and what it has now shown.

    Row c of `plays` has the observation and probability of each play of case c, by observation.
    """
    entries = 0
    for group in parent:
        entries += beliefs.start[group + 1] - beliefs.start[group]
    first, end = np.empty(entries, np.int64), np.empty(entries, np.int64)
    start, entry = np.zeros(len(parent) + 1, np.int64), 0
    for i in range(len(parent)):
        start[i + 1] = start[i]
        for k in range(beliefs.start[parent[i]], beliefs.start[parent[i] + 1]):
            case = beliefs.items[k]
            first[entry] = _seek(plays.items, shown[i], plays.start[case], plays.start[case + 1])
            end[entry] = first[entry]
            while end[entry] < plays.start[case + 1] and plays.items[end[entry]] == shown[i]:
                end[entry] += 1
            start[i + 1] += end[entry] - first[entry]
            entry += 1
    items, weight, entry = np.empty(start[-1], np.int64), np.empty(start[-1]), 0
    for i in range(len(parent)):
        at, total = start[i], 0.0
        for k in range(beliefs.start[parent[i]], beliefs.start[parent[i] + 1]):
            for play in range(first[entry], end[entry]):
                items[at], weight[at] = play, beliefs.weight[k] * plays.weight[play]
                at, total = at + 1, total + weight[at]
            entry += 1
        for k in range(start[i], at):
            weight[k] /= total
    return Distributions(start, items, weight)


@kernel
def propagate(joint: Distributions, links: Distributions, width: int) -> Distributions:
    """The product of two sparse matrices. `links` has `width` columns."""
    room, groups = 0, len(joint.start) - 1
    for play in joint.items:
        room += links.start[play + 1] - links.start[play]
    room = min(room, groups * width)
    start, items, weight = np.zeros(groups + 1, np.int64), np.empty(room, np.int64), np.empty(room)
    place, used = np.full(width, -1), 0  # where each column was last written
    for i in range(groups):
        for k in range(joint.start[i], joint.start[i + 1]):
            for link in range(links.start[joint.items[k]], links.start[joint.items[k] + 1]):
                column = links.items[link]
                if place[column] < start[i]:
                    place[column], items[used], weight[used] = used, column, 0.0
                    used += 1
                weight[place[column]] += joint.weight[k] * links.weight[link]
        start[i + 1] = used
    return Distributions(start, items[:used], weight[:used])


@kernel
def best_guesses(posteriors: Distributions, payoff: Floats) -> tuple[Ints, Floats]:
    """The guess that pays least under each posterior over states, and what it pays."""
    groups, paid = len(posteriors.start) - 1, np.zeros(payoff.shape[1])
    best, least = np.zeros(groups, np.int64), np.full(groups, np.inf)
    for i in range(groups):
        for k in range(posteriors.start[i], posteriors.start[i + 1]):
            state, chance = posteriors.items[k], posteriors.weight[k]
            for guess in range(len(paid)):
                paid[guess] += chance * payoff[state, guess]
        for guess in range(len(paid)):
            if paid[guess] < least[i]:
                best[i], least[i] = guess, paid[guess]
            paid[guess] = 0.0
    return best, least


@kernel
def draw_observations(
    beliefs: Distributions,
    plays: Distributions,
    reward: Floats,
    states: int,
    luck: Ragged,
    earned: Floats,
) -> Ints:
    """Each path's next observation, from its group's ascending luck. Adds the expected rewards.

    A case is node × `states` + state, and all the cases of a group have one node.
    """
    shown, belief = np.zeros(len(luck.items), np.int64), np.zeros(states)
    mean_reward, cumulative = np.zeros(len(plays.start) - 1), np.empty(len(reward))
    for case in range(len(mean_reward)):
        total = 0.0
        for play in range(plays.start[case], plays.start[case + 1]):
            total += plays.weight[play]
            cumulative[play] = total
            mean_reward[case] += plays.weight[play] * reward[play]
    for group in range(len(earned)):
        first_case = beliefs.items[beliefs.start[group]] // states * states
        for k in range(beliefs.start[group], beliefs.start[group + 1]):
            belief[beliefs.items[k] - first_case] = beliefs.weight[k]
        end, passed, last = luck.start[group + 1], 0.0, 0
        path = np.int64(luck.start[group])
        for state in range(states):
            chance, belief[state] = belief[state], 0.0
            own = first_case + state
            if chance > 0 and plays.start[own] < plays.start[own + 1]:
                earned[group] += chance * mean_reward[own]
                first, last = plays.start[own], plays.start[own + 1] - 1
                while path < end and luck.items[path] < passed + chance:
                    point = (luck.items[path] - passed) / chance
                    shown[path] = plays.items[_seek(cumulative, point, first, last)]
                    path += 1
                passed += chance
        for unlucky in range(path, end):  # rounding left the beliefs short of 1
            shown[unlucky] = plays.items[last]
    return shown


@inlined
def _seek(keys: Ints, key: float, low: int, high: int) -> int:
    """The first position in a sorted range whose key is not less."""
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low
