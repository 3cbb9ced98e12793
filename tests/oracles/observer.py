"""Observer games as plain dicts, and the swarm paper's programs with no reduction at all.

Nothing here uses feint, except `Plain.game`, which hands the same dicts to it.
"""

import itertools
import math
import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import feint


@dataclass
class Plain:
    prior: dict  # state -> p
    moves: list  # [t][state][move] -> (observation, reward, {next state: p})
    payoffs: list  # [t][state][guess] -> value

    def game(self):
        return feint.observer_game_from_functions(
            horizon=len(self.moves) - 1,
            prior=self.prior,
            moves=lambda t, s: self.moves[t][s],
            shows=lambda t, s, a: self.moves[t][s][a][0],
            reward=lambda t, s, a: self.moves[t][s][a][1],
            transition=lambda t, s, a: self.moves[t][s][a][2],
            guesses=lambda t: next(iter(self.payoffs[t].values())),
            payoff=lambda t, s, g: self.payoffs[t][s][g],
        )


def random_game(seed, horizon=None):
    """Stochastic moves, rewards and payoffs of both signs, and duplicate moves."""
    rng = random.Random(seed)
    horizon = rng.randint(0, 3) if horizon is None else horizon
    states = [[f"s{i}" for i in range(rng.randint(2, 4))] for _ in range(horizon + 2)]

    def odds(options):
        chosen = rng.sample(options, rng.randint(1, len(options)))
        weights = [rng.randint(1, 4) for _ in chosen]
        return {x: w / sum(weights) for x, w in zip(chosen, weights, strict=True)}

    moves, payoffs = [], []
    for t in range(horizon + 1):
        observations, guesses = rng.randint(1, 3), rng.randint(2, 4)
        moves.append({s: {} for s in states[t]})
        for options in moves[t].values():
            for a in range(rng.randint(1, 3)):
                reward = rng.choice([0, round(rng.uniform(-0.6, 0.6), 2)])
                options[f"a{a}"] = (f"o{rng.randrange(observations)}", reward, odds(states[t + 1]))
            if rng.random() < 0.3:
                options["twin"] = (options["a0"][0], rng.uniform(-0.5, 0.5), options["a0"][2])
        payoffs.append(
            {s: {f"g{g}": rng.randint(-3, 4) for g in range(guesses)} for s in states[t]}
        )
    return Plain(odds(states[0]), moves, payoffs)


def relabelled(plain):
    """States, moves and guesses have other names, and come in the opposite order."""

    def renamed(options, inner=lambda value: value):
        return {f"{key[::-1]}'": inner(value) for key, value in reversed(options.items())}

    def outcome(move):
        return *move[:2], renamed(move[2])

    return Plain(
        renamed(plain.prior),
        [renamed(stage, lambda moves: renamed(moves, outcome)) for stage in plain.moves],
        [renamed(stage, renamed) for stage in plain.payoffs],
    )


def window(k):
    """φ of the paper's §4.2; None keeps everything."""
    return lambda t, z, o: (*z, o)[-k:] if k else (*z, o)


def random_memory(seed):
    """An arbitrary automaton, whose state need not reveal the last observation."""
    return lambda t, z, o: random.Random(f"{seed} {t} {z} {o}").randrange(2 + seed % 3)


def value(plain, update=None, initial=()):
    """max over occupancy measures y of rewards + Σ u, with u at most every guess's payoff."""
    update = update or window(None)
    gain, equal, below, source = {}, defaultdict(dict), defaultdict(dict), {}
    nodes = {(initial, s) for s in plain.prior}
    source = {(0, initial, s): p for s, p in plain.prior.items()}
    for t, (moves, payoffs) in enumerate(zip(plain.moves, plain.payoffs, strict=True)):
        ahead = set()
        for z, s in sorted(nodes, key=repr):
            for a, (o, reward, successors) in moves[s].items():
                y, after = ("y", t, z, s, a), update(t, z, o)
                gain[y], gain["u", t, after] = reward, 1
                equal[t, z, s][y] = 1
                for g, payoff in payoffs[s].items():
                    below[t, after, g] |= {y: -payoff, ("u", t, after): 1}
                for to, p in successors.items() if t + 1 < len(plain.moves) else ():
                    equal[t + 1, after, to][y] = -p
                    ahead.add((after, to))
        nodes = ahead
    column = {key: i for i, key in enumerate(gain)}

    def matrix(rows):
        cells = [
            (v, i, column[key]) for i, row in enumerate(rows.values()) for key, v in row.items()
        ]
        values, i, j = zip(*cells, strict=True)
        return sparse.csr_array((values, (i, j)), (len(rows), len(column)))

    found = linprog(
        -np.array(list(gain.values()), float),
        A_ub=matrix(below),
        b_ub=np.zeros(len(below)),
        A_eq=matrix(equal),
        b_eq=[source.get(key, 0) for key in equal],
        bounds=[(0 if key[0] == "y" else None, None) for key in gain],
    )
    assert found.success
    return -found.fun


def earned_against_recall(plain, policy, update, initial=()):
    """Exactly what policy(t, z, s) -> {move: p} earns when the observer keeps whole histories."""
    total, beliefs = 0.0, {(): (initial, dict(plain.prior))}
    for t, (moves, payoffs) in enumerate(zip(plain.moves, plain.payoffs, strict=True)):
        paid, ahead = defaultdict(lambda: defaultdict(float)), {}
        for history, (z, belief) in beliefs.items():
            for s, mass in belief.items():
                for a, p in policy(t, z, s).items():
                    o, reward, successors = moves[s][a]
                    total += mass * p * reward
                    for g, payoff in payoffs[s].items():
                        paid[*history, o][g] += mass * p * payoff
                    following = ahead.setdefault(
                        (*history, o), (update(t, z, o), defaultdict(float))
                    )
                    for to, q in successors.items():
                        following[1][to] += mass * p * q
        total += sum(min(options.values()) for options in paid.values())
        beliefs = ahead
    return total


def placements(agents, places):
    return [c for c in itertools.product(range(agents + 1), repeat=places) if sum(c) <= agents]


def swarm(agents, layers, prior=None):
    """The paper's §2.2 from (weights, legs) per layer. A leg: (x, x', hide, cost, loss, seen)."""
    moves, payoffs = [], []
    for t, (weights, legs) in enumerate(layers):
        states = placements(agents, len(weights))
        payoffs.append(
            {s: {g: float(np.abs(np.subtract(s, g)) @ weights) for g in states} for s in states}
        )
        moves.append({s: {} for s in states})
        width = len(layers[t + 1][0]) if t + 1 < len(layers) else 1
        for flow in placements(agents, len(legs)):
            on = list(zip(flow, legs, strict=True))
            state = tuple(sum(n for n, leg in on if leg[0] == x) for x in range(len(weights)))
            successors = defaultdict(float)
            for alive in itertools.product(*(range(n + 1) for n in flow)):
                p, after = 1.0, [0] * width
                for k, (n, (_, head, _, _, loss, _)) in zip(alive, on, strict=True):
                    p *= math.comb(n, k) * (1 - loss) ** k * loss ** (n - k)
                    after[head] += k
                if p:
                    successors[tuple(after)] += p
            for hidden in itertools.product(*(range(min(n, leg[2]) + 1) for n, leg in on)):
                seen = tuple((n - h) * leg[5] for h, (n, leg) in zip(hidden, on, strict=True))
                moves[t][state][flow, hidden] = (
                    seen,
                    -sum(n * leg[3] for n, leg in on),
                    successors,
                )
    return Plain(prior or dict.fromkeys(moves[0], 1 / len(moves[0])), moves, payoffs)
