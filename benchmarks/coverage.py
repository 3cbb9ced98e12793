"""How often the bootstrap interval holds the true value: python -m benchmarks.coverage [LOGS]"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import feint

RESAMPLES = 39
FIRST_SEED = 1000  # the method's constants were chosen on earlier seeds, and on no random game
SHOP = Path(__file__).parents[1] / "tests/faults/shop.yaml"


def corridor(states: int, safe: float, risk: float = 0.01) -> Any:
    """At each state, average players take the one safe action with this chance."""
    rows = [{"from": n, "player": "safe", "to": n + 1} for n in range(states)]
    for n in range(states):
        rows += [{"from": n, "player": "fast", "to": n + 1, "p": 1 - risk}]
        rows += [{"from": n, "player": "fast", "to": "lost", "p": risk}]
    average = {n: {"safe": safe, "fast": 1 - safe} for n in range(states)}
    return feint.concealment_game(initial=0, winning=states, transitions=rows, average=average)


def random_game(seed: int, evenness: float, alpha: float | None) -> Any:
    """30 states in order, with three actions that lead up to 6 ahead, and one that gives up."""
    rng = np.random.default_rng(seed)
    rows = [{"from": n, "player": "quit", "to": "lost"} for n in range(30)]
    rows += [
        {"from": n, "player": action, "opponent": reply, "to": min(n + rng.integers(1, 7), 30)}
        for n in range(30)
        for action in "abc"
        for reply in "xy"
    ]
    odds = rng.dirichlet(evenness * np.array([1, 1, 1, 0.5]), 30)
    average = {n: dict(zip(["a", "b", "c", "quit"], odds[n], strict=True)) for n in range(30)}
    return feint.concealment_game(
        initial=0, winning=30, transitions=rows, average=average, alpha=alpha
    )


def coverage(games: Iterable[Any], runs: int) -> str:
    """Each game gets one log."""
    held, widths = [], []
    for seed, game in enumerate(games, FIRST_SEED):
        true = feint.solve(game, gap=1e-8)
        figures = {"value": true.upper, "kl": true.kl, "win_probability": true.win_probability}
        played = feint.simulate(
            true, player="average", opponent="uniform", episodes=runs, seed=seed
        )
        keys = {"average": {"log": played.steps, "resamples": RESAMPLES}, "exact_names": True}
        found = feint.solve(feint.concealment_game(**game.document() | keys), seed=seed).bootstrap
        ends = np.array([list(found[key].values()) for key in figures], float)  # None is infinite
        low, high = np.nan_to_num(ends, nan=np.inf).T
        truth = np.array(list(figures.values()))
        held.append((low - 1e-9 <= truth) & (truth <= high + 1e-9))
        widths.append(high[0] - low[0])
    shares = (f"{key} {x:.0%}" for key, x in zip(figures, np.mean(held, axis=0), strict=True))
    unbounded = np.isinf(widths).mean()
    return f"{', '.join(shares)}; median width {np.median(widths):.2f}, unbounded {unbounded:.0%}"


if __name__ == "__main__":
    logs = int(sys.argv[1]) if sys.argv[1:] else 100
    seeds = range(FIRST_SEED, FIRST_SEED + logs)
    for title, games, sizes in (
        ("shop", [feint.load(SHOP)] * logs, (1000, 50)),
        ("shop, alpha 5", [feint.load(SHOP, alpha=5)] * logs, (1000, 50)),
        ("an action taken once in 1,000", [corridor(1, 0.001)] * logs, (1000,)),
        ("60 states in a row, safe 10%", [corridor(60, 0.1)] * logs, (50,)),
        ("60 states in a row, safe 97%", [corridor(60, 0.97)] * logs, (20,)),
        ("pursuit", [feint.example("pursuit")] * logs, (1000, 100)),
        ("random, uneven play", [random_game(seed, 0.3, None) for seed in seeds], (30,)),
        ("random, even play, alpha 3", [random_game(seed, 3, 3) for seed in seeds], (30,)),
    ):
        for runs in sizes:
            print(f"{title}, {runs:,} runs: {coverage(games, runs)}", flush=True)
