"""What a swarm policy earns against an observer that forgets nothing, by sampling.

Each sampled path of observations is followed by the exact Bayes filter. The path scores the best
guess's expected payoff and the expected rewards, so only the observations add noise. Paths that
have shown the same so far form a *group*, which is filtered once.
"""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import (
    Floats,
    Ints,
    Ragged,
    inlined,
    kernel,
    offsets,
    owners,
    renumber,
)
from feint.solver.observer.model import Model
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.policies import PolicyRows

_WORK = 1e8  # roughly, the multiplications to spend
_FEWEST_PATHS, _MOST_PATHS = 400, 10_000


class _Play(NamedTuple):
    """The policy's rows at a stage, and the groups that they apply to."""

    key: Ints  # [row] ascending: (memory × states + state) × observations + what the move shows
    move: Ints  # [row]
    probability: Floats  # [row]
    observations: int
    memory: Ints  # [group]
    belief: Floats  # [group, state]


def against_recall(
    model: Model, skeleton: MemoryGraph, policies: PolicyRows, seed: int
) -> dict[str, float]:
    """The mean, and the half-width of its 95% confidence interval."""
    work = sum(
        4 * (stage.states + stage.payoff.shape[1]) + layer.decisions.mean() + 50
        for stage, layer in zip(model.stages, skeleton.layers, strict=True)
    )
    paths = int(np.clip(_WORK / work, _FEWEST_PATHS, _MOST_PATHS))
    rng, count, earned = np.random.default_rng(seed), np.array([paths]), np.zeros(1)
    belief, memory = model.prior[None].copy(), np.zeros(1, np.int64)
    for t, (stage, layer) in enumerate(zip(model.stages, skeleton.layers, strict=True)):
        held, number = renumber(memory)
        rows, width, group = policies.moves(t, held), stage.observations, owners(count)
        node = held.searchsorted(rows.memory) * stage.states + stage.state[rows.move]
        key = node * width + stage.shows[rows.move]
        play = _Play(key, rows.move, rows.probability, width, number, belief)
        luck = np.sort(group + rng.random(paths)) - group
        shown = _draw(play, stage.reward, Ragged(offsets(count), luck), earned)
        children, count = np.unique(group * width + shown, return_counts=True)
        parent, shown = np.divmod(children, width)
        belief = np.zeros((len(count), model.stages[t + 1].states if len(stage.chance) else 0))
        paid = _filter(play, parent, shown, stage.payoff, stage.successors, stage.chance, belief)
        earned, memory = earned[parent] + paid, layer.follow(memory[parent], shown)
    earned = earned.repeat(count)
    return {"mean": float(earned.mean()), "ci95": float(1.96 * earned.std(ddof=1) / paths**0.5)}


@kernel
def _draw(play: _Play, reward: Floats, luck: Ragged, earned: Floats) -> Ints:
    """Each path's next observation, from its group's ascending luck. Adds the expected rewards."""
    shown, states = np.zeros(len(luck.items), np.int64), play.belief.shape[1]
    nodes = (play.memory.max() + 1) * states
    first, mean_reward = np.zeros(nodes + 1, np.int64), np.zeros(nodes)
    cumulative = np.empty(len(play.key))  # the probability of a node's rows up to this one
    for row in range(len(play.key)):
        node = play.key[row] // play.observations
        cumulative[row] = play.probability[row] + (cumulative[row - 1] if first[node + 1] else 0.0)
        mean_reward[node] += play.probability[row] * reward[play.move[row]]
        first[node + 1] += 1
    for node in range(nodes):
        first[node + 1] += first[node]
    for group in range(len(earned)):
        path, end, passed, last = luck.start[group], luck.start[group + 1], 0.0, 0
        for s in range(states):
            node, belief = play.memory[group] * states + s, play.belief[group, s]
            if belief == 0 or first[node] == first[node + 1]:
                continue
            earned[group] += belief * mean_reward[node]
            row, last = first[node], first[node + 1] - 1
            while path < end and luck.items[path] < passed + belief:
                row = min(_seek(cumulative[:last], (luck.items[path] - passed) / belief, row), last)
                shown[path] = play.key[row] % play.observations
                path += 1
            passed += belief
        for unlucky in range(path, end):  # rounding left the beliefs short of 1
            shown[unlucky] = play.key[last] % play.observations
    return shown


@kernel
def _filter(
    play: _Play,
    parent: Ints,
    shown: Ints,
    payoff: Floats,
    successors: Ragged,
    chance: Floats,
    ahead: Floats,
) -> Floats:
    """What the best guess pays in each new group. Sets its belief over the next states."""
    least, paid = np.full(len(parent), np.inf), np.zeros(payoff.shape[1])
    for i in range(len(parent)):
        total, row = 0.0, 0
        for s in range(len(payoff)):
            if play.belief[parent[i], s] == 0:
                continue
            key = (play.memory[parent[i]] * len(payoff) + s) * play.observations + shown[i]
            row, mass = _seek(play.key, key, row), 0.0
            while row < len(play.key) and play.key[row] == key:
                flow, move = play.belief[parent[i], s] * play.probability[row], play.move[row]
                for k in range(successors.start[move], successors.start[move + 1]):
                    ahead[i, successors.items[k]] += flow * chance[k]
                row, mass = row + 1, mass + flow
            total += mass
            for g in range(len(paid) if mass > 0 else 0):
                paid[g] += mass * payoff[s, g]
        for g in range(len(paid)):
            least[i], paid[g] = min(least[i], paid[g]), 0.0
        least[i] /= total
        for s in range(ahead.shape[1]):
            ahead[i, s] /= total
    return least


@inlined
def _seek(keys: Ints, key: float, low: int) -> int:
    """The first position from `low` on whose key is not less, by doubling and halving a step."""
    step = 1
    while low + step <= len(keys) and keys[low + step - 1] < key:
        low += step
        step *= 2
    while step > 1:
        step //= 2
        if low + step <= len(keys) and keys[low + step - 1] < key:
            low += step
    return low
