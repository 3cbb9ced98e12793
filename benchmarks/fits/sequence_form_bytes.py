"""`python -m benchmarks.fits.sequence_form_bytes` fits the bytes in `sequence_form/size.py`.

It measures the peak memory of whole solves above that of a tiny one, and subtracts what is known
without a fit. A refusal must not come too late, so the rates are the least that cover every peak:

    minimise  Σ estimate / peak   with   estimate ≥ peak for each game,   rates ≥ 0

It also measures `_PER_STAGE` in `methods/sizing.py`, on a game that is long and nothing else.
"""

import tempfile
from typing import Any

import numpy as np
from scipy.optimize import linprog

from benchmarks.measures import FEINT, flags, python
from feint.experiments.api import size as measure
from feint.experiments.examples.catalogue import example
from feint.solver.core.arrays import Floats
from feint.solver.observer.methods.sizing import _PER_STAGE
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.sequence_form.branching import Brancher
from feint.solver.observer.sequence_form.size import HIGHS_BYTES, OVERHEAD_BYTES, window_size

Case = tuple[str, dict[str, Any], int]  # an example, its parameters and a window
_ITERATIVE: list[Case] = [
    ("line", {"horizon": 17}, 18),  # many small memories
    ("mesh", {"horizon": 3}, 4),  # little but the writers' buffers
    ("mesh", {"horizon": 5}, 6),
    ("mesh", {"horizon": 30}, 4),  # stages that share their patterns
    ("mesh", {"horizon": 6, "lanes": 3, "agents": 5}, 1),  # one wide memory a stage
    ("mesh", {"horizon": 4, "lanes": 3, "loss": 0.1}, 2),
    ("terrain", {"horizon": 20, "agents": 4}, 3),  # stages that do not
    ("terrain", {"horizon": 12, "agents": 6, "hide": 2}, 2),
]
_LINEAR: list[Case] = [
    ("line", {"horizon": 12}, 13),
    ("mesh", {"horizon": 4}, 5),
    ("terrain", {"horizon": 12, "agents": 4}, 2),
]


def peak(case: Case, method: str) -> int:
    name, parameters, window = case
    options = f"--window={window}", f"--method={method}", "--max-iterations=1", "--threads=1"
    with tempfile.TemporaryDirectory() as folder:
        command = *FEINT, "solve", *flags(name, **parameters), *options, "--no-track", "--out=run"
        return python(folder, *command).peak


def fit(cases: list[Case], method: str, in_use: dict[str, int]) -> None:
    tiny = "line", dict[str, Any](), 2
    peak(tiny, method)  # compiles the kernels
    idle, peaks, estimates, counts = peak(tiny, method), [], [], []
    for case in cases:
        name, parameters, window = case
        game = example(name, **parameters)
        assert isinstance(game, ObserverGame)
        size = window_size(game.model, window, Brancher())
        counts.append([getattr(size, count) for count in in_use])
        estimates.append(measure(game, window=window, method=method)["bytes"])
        peaks.append(peak(case, method) - idle)
        print(
            f"{case}: {peaks[-1] / 1e6:.0f} MB, estimated at {estimates[-1] / 1e6:.0f}", flush=True
        )
    report(np.array(counts), np.array(peaks), np.array(estimates), in_use)


def report(counts: Floats, peaks: Floats, estimates: Floats, in_use: dict[str, int]) -> None:
    """One more rate, for what does not grow with the game, keeps small games from raising all."""
    known = estimates - counts @ list(in_use.values())
    shares = np.column_stack([counts, np.full(len(peaks), 1e6)]) / peaks[:, None]
    rates = np.ceil(linprog(shares.sum(axis=0), A_ub=-shares, b_ub=known / peaks - 1).x).tolist()
    print(f"in use: {in_use}\nenough: {dict(zip([*in_use, 'fixed MB'], rates, strict=True))}")


def per_stage(short: int = 1000, long: int = 4000) -> None:
    for window in (1, 2):
        few, many = (peak(("line", {"horizon": h}, window), "regret") for h in (short, long))
        each = (many - few) / (long - short)
        print(f"window {window}: {each:,.0f} bytes a stage, and {_PER_STAGE:,} in use")


if __name__ == "__main__":
    fit(_ITERATIVE, "regret", OVERHEAD_BYTES)
    fit(_LINEAR, "lp", HIGHS_BYTES)
    per_stage()
