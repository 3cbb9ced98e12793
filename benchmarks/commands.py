"""What commands cost besides solving."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import feint
from benchmarks.measures import FEINT, Bench, Maker, flags, maker, python, timed
from feint.tracking.mlflow.process import OFFLINE

_TINY = "solve", *flags("mesh", horizon=2), "--window=2"
_HEAVY = {"numba", "ray", "mlflow", "matplotlib"}
# numba imports scipy.linalg before it loads a kernel, and pyarrow imports pandas.
_LIBRARIES = (
    "import filelock, numba, pandas, psutil, pyarrow.compute, pyarrow.parquet, pydantic, "
    "scipy.linalg, typer, yaml"
)
_STORE = "mlflow.store.tracking.sqlalchemy_store"  # which can make a store


def start(bench: Bench) -> Iterator[str]:
    """a whole `feint solve` of a tiny game over importing its libraries"""
    os.environ.update(OFFLINE)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory() as folder:
        for name, more, repeats, libraries in (
            ("untracked", ["--no-track"], 9, _LIBRARIES),
            ("tracked, making the store", [], 1, f"{_LIBRARIES}, {_STORE}"),
            ("tracked", [], 9, f"{_LIBRARIES}, mlflow"),
        ):
            commands = (*FEINT, *_TINY, *more), ("-c", libraries)
            # In turns, so that a slow spell of the machine falls on both.
            turns = [[python(folder, *c).seconds for c in commands] for _ in range(repeats)]
            ours, floor = map(statistics.median, zip(*turns, strict=True))
            yield f"{name}: {ours:.2f} s / {floor:.2f} s = {ours / floor:.2f}"
        for name, arguments in (
            ("feint --help", (*FEINT, "--help")),
            ("import feint", ("-c", "import feint")),
        ):
            heavy = ", ".join(sorted(_imported(*arguments) & _HEAVY)) or "none"
            seconds = python(folder, *arguments, repeats=5).seconds
            yield f"{name}: {seconds:.2f} s; of {', '.join(sorted(_HEAVY))} it loads {heavy}"
        for game in (_TINY, (*_TINY[:-1], "--method=belief"), ("solve", "example:cyber")):
            cold = f"import os; os.environ['NUMBA_CACHE_DIR'] = {tempfile.mkdtemp(dir=folder)!r}"
            program = f"{cold}; from feint.experiments.cli import main; main()"
            seconds = python(folder, "-c", program, *game, "--no-track").seconds
            yield f"a first run, which compiles, of {' '.join(game[1:])}: {seconds:.1f} s"


def _imported(*arguments: str) -> set[str]:
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def around(bench: Bench) -> Iterator[str]:
    """the seconds of a solve, and of what goes with it"""
    cases: list[tuple[str, Maker, dict[str, Any]]] = [
        ("terrain, 3", bench.terrain, {"window": 3}),
        ("mesh 5, full", maker("mesh", horizon=5), {"window": "full"}),
        ("line 18, full", maker("line", horizon=18), {"window": "full"}),
        ("mesh 6, 10 agents, 2", maker("mesh", horizon=6, agents=10), {"window": 2, "gap": 1e-2}),
        ("mesh 6, 8 lanes, 1", maker("mesh", horizon=6, lanes=8), {"window": 1}),
        ("lossy terrain, 2", maker("terrain", agents=6, hide=2, loss=0.1, seed=7), {"window": 2}),
        ("terrain 1000, 2", maker("terrain", horizon=1000, seed=9), {"window": 2}),
        ("mesh 100, true game", maker("mesh", horizon=100), {"gap": 1e-3}),
        ("pursuit 150", maker("pursuit", distance=150), {}),
    ]
    for name, make, settings in cases:
        with tempfile.TemporaryDirectory() as folder:
            yield f"{name}: {json.dumps(_phases(make, settings, Path(folder, 'run')))}"


def _phases(make: Maker, settings: dict[str, Any], run: Path) -> dict[str, float]:
    began, game = time.perf_counter(), make()
    made, solution = time.perf_counter() - began, feint.solve(game, out=run, **settings)
    seconds = {"build": made + solution.build_seconds, "solve": solution.solve_seconds}
    seconds["write"] = time.perf_counter() - began - sum(seconds.values())
    seconds["verify"] = timed(lambda: feint.open_run(run).verify())
    for command in (feint.show, feint.simulate, feint.report):
        seconds[command.__name__] = timed(partial(command, run))
    return {phase: round(value, 2) for phase, value in seconds.items()}
