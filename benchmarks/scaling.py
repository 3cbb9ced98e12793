"""How time and memory grow with the game, and shrink with the workers."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.measures import (
    FEINT,
    Bench,
    flags,
    maker,
    per_iteration,
    python,
    timed,
)
from feint.experiments.api import size
from feint.solver.core.errors import InputError
from feint.solver.core.resources import cores


def iteration(bench: Bench) -> Iterator[str]:
    """an iteration of regret over a copy of one float64 for each decision"""
    source, target = np.ones((2, size(bench.terrain(), window=4)["decisions"]))
    copy = timed(partial(np.copyto, target, source), 9)
    seconds = per_iteration(bench.terrain, window=4)
    yield f"terrain, 4: {seconds * 1e3:.0f} ms / {copy * 1e3:.1f} ms = {seconds / copy:.1f}"


def devices(bench: Bench) -> Iterator[str]:
    """an iteration of regret on one thread, over that on more threads and on a GPU"""
    one = per_iteration(bench.terrain, window=4, threads=1)
    others: list[dict[str, Any]] = [{"threads": 2**n} for n in range(1, cores().bit_length())]
    for settings in (*others, {"device": "cuda"}):
        try:
            seconds = per_iteration(bench.terrain, window=4, **settings)
        except InputError as error:
            yield f"terrain, 4, {settings}: {error}"
        else:
            times = f"{one * 1e3:.0f} ms / {seconds * 1e3:.1f} ms"
            yield f"terrain, 4, {settings}: {times} = {one / seconds:.1f}×"


def _peak(game: list[str], **settings: Any) -> int:
    """Of `feint solve`, which also writes a checkpoint and its results."""
    given = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    with tempfile.TemporaryDirectory() as folder:
        return python(folder, *FEINT, "solve", *game, *given, "--no-track").peak


def _idle() -> int:
    """The peak of a tiny solve: Python and the libraries."""
    return _peak(flags("mesh", horizon=2), window=2)


def memory(bench: Bench) -> Iterator[str]:
    """`feint size` over the peak of `feint solve`, less that of a tiny solve"""
    idle, file = _idle(), [str(bench.file)]
    yield f"a tiny solve: {idle / 1e6:.0f} MB"
    peak, figures = _peak(file, window=4, max_iterations=30), size(bench.terrain(), window=4)
    each = peak / figures["decisions"]
    yield f"terrain, 4, the whole process: {peak / 1e6:.0f} MB, {each:.1f} bytes a decision"
    yield f"terrain, 4: {_against(figures['bytes'], peak - idle)}"
    cases: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
        ("mesh", {"horizon": 5}, {"window": "full"}),
        ("line", {"horizon": 18}, {"window": "full"}),
        ("mesh", {"horizon": 6, "agents": 10}, {"window": 2}),
        ("mesh", {"horizon": 6, "lanes": 8}, {"window": 1}),
        ("terrain", {"horizon": 1000, "seed": 9}, {"window": 2}),
        ("terrain", {"horizon": 10, "agents": 6, "hide": 2, "seed": 7}, {"window": 2}),
        ("terrain", {"horizon": 12, "agents": 5, "loss": 0.1, "seed": 8}, {"window": 3}),
        ("pursuit", {"distance": 150}, {}),
    ]
    for name, parameters, settings in cases:
        peak = _peak(flags(name, **parameters), max_iterations=20, **settings)
        estimate = size(maker(name, **parameters)(), **settings)["bytes"]
        yield f"{name} {parameters | settings}: {_against(estimate, peak - idle)}"


def _against(estimate: int, peak: int) -> str:
    return f"{estimate / 1e6:.0f} MB / {peak / 1e6:.0f} MB = {estimate / peak:.2f}"


def horizon(bench: Bench) -> Iterator[str]:
    """an iteration's time, and the peak above a tiny solve's, at ten times the horizon"""
    idle = _idle()
    for short, window in ((100, 3), (1000, 2)):
        horizons = short, 10 * short
        times = [per_iteration(maker("mesh", horizon=h), 40, window=window) for h in horizons]
        peaks = [
            _peak(flags("mesh", horizon=h), window=window, max_iterations=10) - idle
            for h in horizons
        ]
        yield (
            f"mesh {horizons[1]} over {short}, {window}: "
            f"{times[1] * 1e3:.1f} ms / {times[0] * 1e3:.1f} ms = {times[1] / times[0]:.1f}×; "
            f"{peaks[1] / 1e6:.0f} MB / {peaks[0] / 1e6:.0f} MB = {peaks[1] / peaks[0]:.1f}×"
        )


def workers(bench: Bench) -> Iterator[str]:
    """one actor's time over two actors'"""
    one, two = (per_iteration(bench.terrain, window=4, workers=n) for n in (1, 2))
    yield f"terrain, 4, an iteration: {one:.3f} s / {two:.3f} s = {one / two:.2f}×"
