"""How often the bootstrap interval holds the true value: python -m benchmarks.coverage"""

from pathlib import Path
from typing import Any

import numpy as np

import feint

LOGS, RESAMPLES = 100, 39
SHOP = Path(__file__).parents[1] / "tests/faults/shop.yaml"


def corridor(states: int, safe: float) -> Any:
    """At each state, average players take the one safe action with this chance."""
    rows = [{"from": n, "player": "safe", "to": n + 1} for n in range(states)]
    for n in range(states):
        rows += [{"from": n, "player": "fast", "to": n + 1, "p": 0.99}]
        rows += [{"from": n, "player": "fast", "to": "lost", "p": 0.01}]
    average = {n: {"safe": safe, "fast": 1 - safe} for n in range(states)}
    return feint.concealment_game(initial=0, winning=states, transitions=rows, average=average)


def coverage(game: Any, runs: int) -> str:
    true, held = feint.solve(game, gap=1e-8), []
    figures = {"value": true.upper, "kl": true.kl, "win_probability": true.win_probability}
    for seed in range(LOGS):
        played = feint.simulate(
            true, player="average", opponent="uniform", episodes=runs, seed=seed
        )
        keys = {"average": {"log": played.steps, "resamples": RESAMPLES}, "exact_names": True}
        found = feint.solve(feint.concealment_game(**game.document() | keys), seed=seed).bootstrap
        ends = np.array([list(found[key].values()) for key in figures], float)  # None is infinite
        low, high = np.nan_to_num(ends, nan=np.inf).T
        held.append(
            [a - 1e-9 <= x <= b + 1e-9 for a, x, b in zip(low, figures.values(), high, strict=True)]
        )
    return ", ".join(
        f"{key} {share:.0%}" for key, share in zip(figures, np.mean(held, axis=0), strict=True)
    )


if __name__ == "__main__":
    for title, game, sizes in (
        ("shop", feint.load(SHOP), (1000, 50)),
        ("shop, alpha 5", feint.load(SHOP, alpha=5), (1000, 50)),
        ("an action taken once in 1,000", corridor(1, 0.001), (1000,)),
        ("60 states in a row", corridor(60, 0.1), (50,)),
        ("pursuit", feint.example("pursuit"), (1000, 100)),
    ):
        for runs in sizes:
            print(f"{title}, {runs:,} runs: {coverage(game, runs)}", flush=True)
