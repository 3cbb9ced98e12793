"""Measures what laying out a swarm's graph and building a general game's stages cost.

Run `python -m benchmarks.fits.building`. It sets each figure beside the constant in use, which
should cover the worst case. The last line is `IDLE_BYTES`.
"""

import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import product

import feint
from benchmarks.measures import python
from feint.solver.core.places import Place
from feint.solver.core.units import IDLE_BYTES
from feint.solver.observer import tabular
from feint.solver.observer.swarm import layers

EDGES, STAGES = 50_000, 200


def cost(work: Callable[[], object]) -> tuple[float, int]:
    """Its CPU seconds, and the most bytes that it holds. Tracing is slow, so it runs twice."""
    began = time.process_time()
    work()
    seconds = time.process_time() - began
    tracemalloc.start()
    work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak


def mesh(lanes: int) -> layers.Network:
    depth, pairs = EDGES // lanes**2, list(product(range(lanes), repeat=2))
    edges = [
        layers.Edge(t * lanes + a, (t + 1) * lanes + b, 1) for t in range(depth) for a, b in pairs
    ]
    names = [f"n{node}" for node in range((depth + 1) * lanes)]
    return layers.Network(names, [1.0] * len(names), edges, 1, None)


def changing_game(states: int) -> tabular.TabularGame:
    """One payoff differs at each stage, so that all the other rows are copied into each."""
    every, stages = range(states), range(STAGES)
    moves = [
        {"from": a, "move": "go", "shows": "x", "to": b, "p": 1 / states}
        for a, b in product(every, every)
    ]
    payoffs = [{"state": a, "guess": "g", "value": 1} for a in every[1:]]
    payoffs += [{"state": 0, "guess": "g", "value": t, "stage": t} for t in stages]
    prior = dict.fromkeys(every, 1 / states)
    return feint.observer_game(horizon=STAGES - 1, prior=prior, moves=moves, payoffs=payoffs)


def main() -> None:
    for lanes in (1, 10):
        seconds, ram = cost(partial(layers.layer_dag, mesh(lanes), Place("mesh")))
        print(
            f"{lanes} lanes: {seconds / EDGES:.1e} s and {ram / EDGES:.0f} bytes an edge, taken as "
            f"{layers.SECONDS_PER_LEG:.1e} and {layers.BYTES_PER_LEG}"
        )
    fixed = cost(changing_game(1).build)[0] / STAGES
    print(f"{fixed:.1e} s a stage, taken as {tabular.SECONDS_PER_STAGE:.1e}")
    (seconds, ram), entries = cost(changing_game(100).build), STAGES * 100 * 101
    print(
        f"{(seconds - fixed * STAGES) / entries:.1e} s and {ram / entries:.0f} bytes an entry, "
        f"taken as {tabular.SECONDS_PER_ENTRY:.1e} and {tabular.BYTES_PER_ENTRY}"
    )
    with tempfile.TemporaryDirectory() as folder:
        solve = "-m", "feint.experiments.cli", "solve", "example:line", "--no-track"
        peak = python(folder, *solve).peak
    print(f"a tiny solve: {peak / 1e6:.0f} MB, taken as {IDLE_BYTES / 1e6:.0f}")


if __name__ == "__main__":
    main()
