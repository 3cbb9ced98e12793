"""What feint chooses, against all that a user could choose."""

import math
from collections.abc import Iterator
from typing import Any

from feint.experiments.benchmark.measures import Bench, Maker, maker, to_gap
from feint.solver.errors import TooLargeError

_RAY_START = 2.0  # seconds at the least, so that actors cannot win a shorter race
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


def race(make: Maker, settings: dict[str, Any]) -> tuple[float, float, str]:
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
            limits = {"time_limit": best, "max_ram": "2GB"}
            try:
                seconds = to_gap(make, repeats, method=method, **settings | placement | limits)
            except TooLargeError:
                seconds = math.inf
            if seconds < best:
                best, choice = seconds, f"{method}, {placement}"
    return ours, best, choice
