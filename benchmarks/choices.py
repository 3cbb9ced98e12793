"""What feint chooses, against all that a user could choose."""

import itertools
import math
import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.measures import Bench, Maker, maker, to_gap
from feint.experiments.api import size
from feint.solver.core.errors import TooLargeError
from feint.solver.core.game import Game
from feint.solver.observer.builders import observer_game_from_arrays

_RAY_START = 2.0  # seconds at the least, so that actors cannot win a shorter race
_PATIENCE = 20  # seconds for a drawn game
_CASES: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    ("line", {"horizon": 4}, {}),
    ("line", {"horizon": 14}, {}),
    ("mesh", {"horizon": 3}, {}),
    ("mesh", {"horizon": 4}, {}),
    ("mesh", {"horizon": 20}, {}),
    ("mesh", {"horizon": 3, "loss": 0.1}, {}),
    ("ridge", {"horizon": 4}, {}),
    ("terrain", {"horizon": 4, "seed": 21}, {}),
    ("terrain", {"horizon": 10, "seed": 22}, {}),
    ("line", {"horizon": 14}, {"window": "full"}),
    ("mesh", {"horizon": 4}, {"window": "full", "gap": 1e-8}),
    ("mesh", {"horizon": 20}, {"window": 2}),
    ("mesh", {"horizon": 20}, {"window": 2, "gap": 1e-8}),
    ("terrain", {"horizon": 30, "seed": 23}, {"window": 1}),
    ("terrain", {"horizon": 12, "seed": 24}, {"window": 3}),
    ("terrain", {"horizon": 10, "agents": 6, "hide": 2, "seed": 7}, {"window": 2}),
]


def auto(bench: Bench) -> Iterator[str]:
    """the default's time over that of the best method and placement"""
    ratios = []
    for name, parameters, settings in _CASES:
        ours, best, choice = race(maker(name, **parameters), settings)
        ratios.append(ours / best)
        times = f"{ours:.3f} s / {best:.3f} s = {ratios[-1]:.2f}"
        yield f"{name} {parameters | settings}: {times} ({choice})"
    yield f"worst: {max(ratios):.2f}"


def drawn(bench: Bench) -> Iterator[str]:
    """the same for seeded games that the default was not fitted on"""
    ratios = []
    for make, settings in itertools.islice(draw_games(np.random.default_rng(2027)), 100):
        ours, best, choice = race(make, settings | {"time_limit": 3 * _PATIENCE}, _PATIENCE)
        if best <= _PATIENCE:
            ratios.append(ours / best)
            if ratios[-1] > 1.5:
                yield f"{make().name} {settings}: {ours:.3f} s / {best:.3f} s ({choice})"
    within = [f"{sum(ratio <= bar for ratio in ratios)} within {bar}" for bar in (1.5, 2)]
    yield f"of {len(ratios)} that some choice solves in {_PATIENCE} s, {', '.join(within)}"
    yield f"median: {statistics.median(ratios):.2f}; worst: {max(ratios):.2f}"


def draw_games(rng: np.random.Generator) -> Iterator[tuple[Maker, dict[str, Any]]]:
    """Terrains and tables of moderate size, some under a window."""
    while True:
        window, seed = int(rng.choice([0, 0, 0, 1, 2, 3])), int(rng.integers(2**31))
        agents, width, states, horizon = rng.integers(
            [1, 2, 2, 2], [6, 5, 10, 30 if window else 12]
        )
        make = maker("terrain", agents=agents, width=width, horizon=horizon, seed=seed)
        if rng.random() < 0.3:
            make = partial(_table, states, horizon, seed)
        settings = {"window": window} if window else {}
        if size(make(), **settings)["decisions"] < (200_000 if window else 2_000_000):
            yield make, settings


def _table(states: int, horizon: int, seed: int) -> Game:
    rng = np.random.default_rng(seed)
    moves, observations, guesses = rng.integers(2, 6, 3)
    return observer_game_from_arrays(
        horizon=horizon,
        prior=np.full(states, 1 / states),
        transition=rng.multinomial(2, np.full(states, 1 / states), (states, moves)) / 2,
        shows=rng.integers(observations, size=(states, moves)),
        payoff=rng.random((states, guesses)),
        reward=-0.3 * rng.random((states, moves)),
    )


def race(
    make: Maker, settings: dict[str, Any], patience: float = math.inf
) -> tuple[float, float, str]:
    """The default's seconds, the least of any choice, and that choice. Losers are stopped early."""
    repeats = 5 if (best := to_gap(make, **settings)) < 0.5 else 1
    ours = best = to_gap(make, repeats, **settings) if repeats > 1 else best
    choice, methods = "the default", ["regret", "lp", "fictitious-play"]
    for method in methods + ["belief"] * ("window" not in settings):
        for placement in ({"threads": 1}, {"threads": 2}, {"workers": 2}):
            if ("workers" in placement and best < _RAY_START) or (
                method == "lp" and placement != {"threads": 1}
            ):
                continue
            limits = {"time_limit": min(best, patience), "max_ram": "2GB"}
            try:
                seconds = to_gap(make, repeats, method=method, **settings | placement | limits)
            except TooLargeError:
                seconds = math.inf
            if seconds < best:
                best, choice = seconds, f"{method}, {placement}"
    return ours, best, choice
