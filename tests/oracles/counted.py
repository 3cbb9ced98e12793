"""Random lossless swarms, and exact play against their stored policies by brute force.

Nothing here uses feint's own playback: tables are read as rows, and labels are parsed afresh.
"""

import itertools
import random
import re
from collections import Counter, defaultdict
from typing import NamedTuple

import feint
from oracles import observer as oracle


class Leg(NamedTuple):
    tail: int
    head: int
    hide: int
    cost: float
    loss: float
    seen: bool


class Swarm(NamedTuple):
    agents: int
    weights: list  # [t][node]
    legs: list  # [t]; the last stage's are the exits
    prior: dict  # counts -> p

    def name(self, t, i):
        leg, last = self.legs[t][i], t + 1 == len(self.legs)
        twins = [j for j, other in enumerate(self.legs[t]) if other[:2] == leg[:2]]
        head = "exit" if last else f"t{t + 1}n{leg.head}"
        return f"t{t}n{leg.tail}->{head}" + f"#{twins.index(i) + 1}" * (len(twins) > 1)

    def game(self):
        edges, sensors = [], []
        for t, legs in enumerate(self.legs):
            for leg in legs:
                ends = [f"t{t}n{leg.tail}", f"t{t + 1}n{leg.head}"]
                if t + 1 < len(self.legs):
                    edges.append(
                        {"from": ends[0], "to": ends[1], "hide": leg.hide, "cost": leg.cost}
                    )
                sensors += [ends if t + 1 < len(self.legs) else ends[:1] * 2] * leg.seen
        weights = {f"t{t}n{x}": w for t, ws in enumerate(self.weights) for x, w in enumerate(ws)}
        prior = [
            {"at": {f"t0n{x}": n for x, n in enumerate(counts)}, "p": p}
            for counts, p in self.prior.items()
        ]
        hide = self.legs[-1][0].hide
        return feint.swarm_game(
            agents=self.agents,
            edges=edges,
            sensors=sensors,
            weights=weights,
            prior=prior,
            hide=hide,
        )

    def value(self):
        layers = list(zip(self.weights, self.legs, strict=True))
        return oracle.value(oracle.swarm(self.agents, layers, self.prior))


def random_swarm(seed):
    """Parallel edges, missing sensors, costs of both signs, weights of 0, and an uneven prior."""
    rng = random.Random(seed)
    agents, sizes = rng.randint(1, 3), [rng.randint(1, 2), rng.randint(2, 3), rng.randint(1, 2)]
    legs = []
    for here, ahead in itertools.pairwise(sizes):
        pairs = [(x, rng.randrange(ahead)) for x in range(here)]
        pairs += [(rng.randrange(here), y) for y in range(ahead) if y not in dict(pairs).values()]
        pairs = sorted([*pairs, (rng.randrange(here), rng.randrange(ahead))])
        seen = {pair: rng.random() < 0.75 for pair in pairs}
        costs = [0, 0, 0.3, 1.5, -0.2]
        legs.append([Leg(*p, rng.randint(0, 2), rng.choice(costs), 0, seen[p]) for p in pairs])
    hide = rng.randint(0, 2)
    legs.append([Leg(x, 0, hide, 0, 0, rng.random() < 0.75) for x in range(sizes[-1])])
    starts = oracle.placements(agents, sizes[0])
    odds = {start: rng.randint(1, 4) for start in rng.sample(starts, rng.randint(1, len(starts)))}
    prior = {start: n / sum(odds.values()) for start, n in odds.items()}
    return Swarm(
        agents, [[rng.choice([0, 1, 1, 2, 5]) for _ in range(n)] for n in sizes], legs, prior
    )


def parse(label):
    """{place: (agents, hidden)}"""
    found = re.findall(r"([^ ,]+): (\d+)(?: \((\d+) hidden\))?", label)
    return {place: (int(n), int(hidden or 0)) for place, n, hidden in found}


def counts_of(swarm, t, label):
    return tuple(parse(label).get(f"t{t}n{x}", (0,))[0] for x in range(len(swarm.weights[t])))


def moves_from(swarm, t, state):
    """Every (flows, shown counts, cost, next state)."""
    legs = swarm.legs[t]
    for flows in oracle.placements(sum(state), len(legs)):
        left, ahead = Counter(), Counter()
        for leg, n in zip(legs, flows, strict=True):
            left[leg.tail] += n
            ahead[leg.head] += n
        if all(left[x] == n for x, n in enumerate(state)):
            cost = sum(leg.cost * n for leg, n in zip(legs, flows, strict=True))
            after = tuple(ahead[x] for x in range(1 + max(leg.head for leg in legs)))
            options = (
                range(max(n - leg.hide, 0), n + 1) if leg.seen else [0]
                for leg, n in zip(legs, flows, strict=True)
            )
            yield from ((flows, shown, cost, after) for shown in itertools.product(*options))


def error(swarm, t, state, guess):
    return sum(w * abs(x - g) for w, x, g in zip(swarm.weights[t], state, guess, strict=True))


def earned_against_bayes(swarm, tables):
    """What the controller earns against the best guess after every history. Moves must be legal."""
    links, moves = (tables[name].to_pylist() for name in ("swarm_transitions", "swarm_policy"))
    total, beliefs = 0, {(): {(0, state): p for state, p in swarm.prior.items()}}
    for t, legs in enumerate(swarm.legs):
        now, ahead = defaultdict(Counter), defaultdict(Counter)
        for history, belief in beliefs.items():
            for ((node, state), mass), link, move in itertools.product(
                belief.items(), links, moves
            ):
                if (link["stage"], link["node"], move["stage"]) != (t - 1, node, t) or (
                    (move["node"], move["state"]) != (link["next_node"], link["next_state"])
                    or counts_of(swarm, t, move["state"]) != state
                ):
                    continue
                sent = [parse(move["move"]).get(swarm.name(t, i), (0, 0)) for i in range(len(legs))]
                shown = tuple((n - h) * leg.seen for (n, h), leg in zip(sent, legs, strict=True))
                legal = {option[:2]: option[2:] for option in moves_from(swarm, t, state)}
                cost, after = legal[tuple(n for n, _ in sent), shown]
                p = mass * link["probability"] * move["probability"]
                total -= p * cost
                now[*history, shown][state] += p
                ahead[*history, shown][move["node"], after] += p
        assert abs(sum(belief.total() for belief in now.values()) - 1) < 1e-9
        for belief in now.values():
            total += min(
                sum(p * error(swarm, t, state, guess) for state, p in belief.items())
                for guess in oracle.placements(swarm.agents, len(swarm.weights[t]))
            )
        beliefs = ahead
    return total


def best_response(swarm, mean_guess):
    """The most that a swarm earns, if `mean_guess(shown counts so far)` is rounded fairly."""

    def best(history, state):
        if (t := len(history)) == len(swarm.legs):
            return 0
        return max(
            error(swarm, t, state, mean_guess((*history, shown)))
            - cost
            + best((*history, shown), after)
            for _, shown, cost, after in moves_from(swarm, t, state)
        )

    return sum(p * best((), state) for state, p in swarm.prior.items())


def spell(swarm, t, shown):
    parts = [f"{swarm.name(t, i)}: {n}" for i, n in enumerate(shown) if n]
    return ", ".join(parts) or "nothing"
