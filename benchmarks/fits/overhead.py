"""Measures the rates behind each method's `Overhead`: its seconds to start, finish and write.

Run `python -m benchmarks.fits.overhead`. A forecast decides whether a game is refused, and how
early a solve stops, so it should lie above the CPU time of one core. The rates printed are the
least that do, on these games, but for `FIXED` seconds that do not grow with a game.
"""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linprog

import feint
from feint.solver.core.budget import Overhead
from feint.solver.core.method import Runtime
from feint.solver.core.settings import Settings
from feint.solver.families import make_method
from feint.solver.observer.methods.sizing import SECONDS_PER_BYTE
from feint.tracking.folder.checkpoints import Checkpoints
from feint.tracking.folder.parquet import write_tables

FIXED = 0.05
WIDE = {"horizon": 8, "agents": 6, "hide": 2, "seed": 7}
GAMES: dict[str, list[tuple[str, dict[str, Any], dict[str, Any]]]] = {
    "regret": [
        ("line", {"horizon": 1500}, {"window": 1}),
        ("line", {"horizon": 15}, {"window": "full"}),
        ("terrain", {"horizon": 100, "seed": 9}, {"window": 1}),
        ("mesh", {"horizon": 300}, {"window": 2}),
        ("mesh", {"horizon": 5}, {"window": "full"}),
        ("terrain", {"horizon": 12, "seed": 24}, {"window": 3}),
        ("terrain", WIDE, {"window": 2}),
    ],
    "belief": [
        ("line", {"horizon": 1000}, {}),
        ("mesh", {"horizon": 300}, {}),
        ("mesh", {"horizon": 20, "loss": 0.1}, {}),
        ("terrain", {"horizon": 60, "seed": 23}, {}),
        ("terrain", {"horizon": 20, "seed": 23, "loss": 0.1}, {}),
        ("terrain", WIDE, {}),
        ("mesh", {"horizon": 6, "lanes": 3, "agents": 5}, {}),
    ],
}


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return work(), time.process_time() - began


def measure(method: Any, folder: Path) -> Overhead:
    """For the first policies, which are the densest."""
    solver, start = timed(lambda: method.start(Runtime()))
    start += timed(solver.certify)[1]
    finish = timed(lambda: Checkpoints(folder).save(solver, []))[1]
    answer, handing = timed(lambda: solver.answer(gather=False))
    with ExitStack() as stack:
        files = {
            stack.enter_context((folder / name).open("wb")): pieces()
            for name, pieces in answer.tables().items()
        }
        write = timed(lambda: (answer.facts(), write_tables(dict(files.items()))))[1]
    return Overhead(start, finish + handing, write)


def least_rates(terms: Any, seconds: Any) -> str:
    """Minimise the sum of forecast / measured, with no forecast under what was measured."""
    ratios = terms / seconds[:, None]
    scale = ratios.max(axis=0)
    found = linprog((ratios / scale).sum(axis=0), -ratios / scale, FIXED / seconds - 1).x
    return ", ".join(f"{rate:.1e}" for rate in found / scale)


def main(folder: Path) -> None:
    for name, games in GAMES.items():
        for settings in ({}, {"window": 1})[: 1 + (name != "belief")]:  # load the kernels
            feint.solve(feint.example("mesh"), method=name, **settings).save(
                tempfile.mkdtemp(dir=folder)
            )
        methods: list[Any] = []
        for example, parameters, settings in games:
            game = feint.example(example, **parameters)
            methods.append(make_method(game, Settings(method=name, **settings)))
        forecast = np.array([method.plan.overhead for method in methods])
        measured = np.array([measure(method, folder) for method in methods])
        for i, field in enumerate(Overhead._fields):
            terms = np.array([method.terms()[i] for method in methods], float)
            ratios = np.round((forecast[:, i] + FIXED) / measured[:, i], 1)
            rates = least_rates(terms, measured[:, i])
            print(f"{name}, {field}: least rates {rates}; in use over measured {ratios}")
    wide: Any = feint.example("terrain", horizon=6, agents=8, width=4, seed=7)
    per_byte = timed(wide.build)[1] / wide.outline().bytes
    print(f"tables: {per_byte:.1e} s a byte, and {SECONDS_PER_BYTE} in use")
    newton = make_method(feint.example("pursuit", distance=40), Settings())
    ratio = newton.plan.overhead.finish / measure(newton, folder).finish
    print(f"newton, finish: in use over measured {ratio:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
