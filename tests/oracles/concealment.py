"""Slow solvers of concealment games over plain dictionaries. They share no code with feint."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import feint


@dataclass
class Toy:
    """moves[state][action][reply] is {next state: p}. "win" wins and "lose" is a sink."""

    moves: dict
    average: dict
    alpha: float | None = None

    def game(self):
        rows = [
            {"from": s, "player": a, "opponent": b, "to": q, "p": p}
            for s, actions in self.moves.items()
            for a, replies in actions.items()
            for b, odds in replies.items()
            for q, p in (odds | {"win": odds.get("win", 0)}).items()
        ]
        return feint.concealment_game(
            initial="s0", winning="win", average=self.average, transitions=rows, alpha=self.alpha
        )

    def replies(self, s):
        return list(next(iter(self.moves[s].values())))

    def within(self, s, kept):
        """The permissible actions that stay among these states."""
        return [
            a
            for a, replies in self.moves[s].items()
            if self.average[s][a] > 0 and all(set(odds) <= kept for odds in replies.values())
        ]

    def hopeful(self, kept):
        found = {"win"}
        for _, s in itertools.product(self.moves, kept & set(self.moves)):
            steps = [self.moves[s][a] for a in self.within(s, kept)]
            if all(any(found & set(step[b]) for step in steps) for b in self.replies(s)):
                found.add(s)
        return found

    def regions(self):
        """The states that are not traps, and the almost-sure winning set."""
        sure = free = self.hopeful({*self.moves, "win", "lose"})
        while (smaller := self.hopeful(sure)) != sure:
            sure = smaller
        return free, sure

    def values(self):
        """Value iteration, with each state's game handed to SLSQP."""
        free, sure = self.regions()
        every = {*self.moves, "win", "lose"}
        playing, kept = (sure, sure) if self.alpha is None else (free, every)
        lost = math.inf if self.alpha is None else self.alpha
        value = {s: 0.0 if s in playing else lost for s in every}
        for _ in range(2000):
            before = dict(value)
            for s in sorted(playing - {"win"}):
                actions = self.within(s, kept)
                q = [
                    [
                        sum(p * value[t] for t, p in odds.items())
                        for odds in self.moves[s][a].values()
                    ]
                    for a in actions
                ]
                value[s] = saddle(np.array(q), np.log([self.average[s][a] for a in actions]))
            if all(abs(value[s] - before[s]) < 1e-9 for s in playing):
                return value
        raise AssertionError("value iteration did not converge")

    def meet(self, player, opponent):
        """KL and the probability of winning from s0, by summing 2^40 steps of the chain."""
        states = [*self.moves, "win", "lose"]
        chain, cost = np.zeros((len(states), len(states))), np.zeros(len(states))
        chain[-1, -1] = chain[-2, -2] = 1
        for i, s in enumerate(self.moves):
            for a, x in player[s].items():
                cost[i] += x * math.log(x / self.average[s][a]) if x else 0
                for b, y in opponent[s].items():
                    for t, p in self.moves[s][a][b].items():
                        chain[i, states.index(t)] += x * y * p
        for _ in range(40):
            cost, chain = cost + chain @ cost, chain @ chain
            chain /= chain.sum(axis=1, keepdims=True)
        return cost[0], chain[0, -2]

    def against(self, opponent):
        """The game with this policy merged into its transitions."""
        moves = {s: {a: {"b": {}} for a in actions} for s, actions in self.moves.items()}
        for s, actions in self.moves.items():
            for a, (b, y) in itertools.product(actions, opponent[s].items()):
                for t, p in actions[a][b].items():
                    moves[s][a]["b"][t] = moves[s][a]["b"].get(t, 0) + y * p
        return Toy(moves, self.average, self.alpha)

    def pure_opponents(self):
        for choice in itertools.product(*map(self.replies, self.moves)):
            yield {s: {b: 1} for s, b in zip(self.moves, choice, strict=True)}


def saddle(q, log_weight):
    def loss(y):
        return logsumexp(log_weight - q @ y), -softmax(log_weight - q @ y) @ q

    pure = np.eye(q.shape[1])
    best = pure[np.argmin(logsumexp(log_weight[:, None] - q, axis=0))]
    height, slope = loss(best)
    if slope @ best <= slope.min():
        return -height
    simplex = {"type": "eq", "fun": lambda y: y.sum() - 1, "jac": np.ones_like}
    bounds = [(0, 1)] * len(pure)
    return -minimize(loss, best, jac=True, bounds=bounds, constraints=simplex, tol=1e-14).fun


def random_toy(seed, states=4, widest=3, alpha=None, sharpness=1.0, exits=0.4):
    """With a high `sharpness`, probabilities span many orders of magnitude."""
    rng = np.random.default_rng(seed)
    names = [f"s{i}" for i in range(states)]

    def odds(keys):
        weights = rng.uniform(0.05, 1, len(keys)) ** sharpness
        return dict(zip(keys, (weights / weights.sum()).tolist(), strict=True))

    def outcome(risky):
        ends = ["win"] * (rng.random() < exits) + ["lose"] * (rng.random() < risky)
        others = rng.choice(names, min(rng.integers(not ends, 3), states), replace=False)
        return odds([*others.tolist(), *ends])

    moves, average = {}, {}
    for s in names:
        actions, replies = rng.integers(2, widest + 1), rng.integers(1, widest + 1)
        moves[s] = {
            f"a{a}": {f"b{b}": outcome(0.3 if a else 0.01) for b in range(replies)}
            for a in range(actions)
        }
        usual = list(moves[s])[: -1 if rng.random() < 0.15 else None]
        average[s] = dict.fromkeys(moves[s], 0.0) | odds(usual)
    return Toy(moves, average, alpha)


def nested(table):
    """A policy table as {state: {action: p}}."""
    policy = {}
    for row in table.to_pylist():
        policy.setdefault(row["state"], {})[row["action"]] = row["p"]
    return policy
