"""Fits `bytes_needed` in solver/concealment/game/sizing.py to the peak RAM of `feint solve`.

Run `python -m benchmarks.fits.concealment_memory`. Peaks are counted above that of a tiny game.
It also times what follows the last iteration, for `SECONDS_PER_BYTE` in concealment/family.py.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from scipy.optimize import nnls

from benchmarks.measures import FEINT, python
from feint.experiments.examples.catalogue import example
from feint.solver.concealment.family import SECONDS_PER_BYTE
from feint.solver.concealment.game.builders import concealment_game_from_arrays
from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.sizing import BYTES_EACH, bytes_needed, memory_terms
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.results.answer import NewtonRun
from feint.solver.core.loop import Stopping, iterate


def random_game(states: int, options: int, successors: int) -> ConcealmentGame:
    """Each pair of actions wins, loses, or leads to one of a few random states."""
    rng, cells = np.random.default_rng(0), states * options**2
    ends = np.tile([states, states + 1], (cells, 1))
    to = np.hstack([rng.integers(states, size=(cells, successors)), ends])
    p = rng.uniform(0.5, 1, to.shape)
    entries = (p / p.sum(1, keepdims=True)).ravel(), (np.indices(to.shape)[0].ravel(), to.ravel())
    return concealment_game_from_arrays(
        transition=sparse.coo_array(entries, ((states + 2) * options**2, states + 2)),
        average=np.full((states + 2, options), 1 / options),
        initial=0,
        winning=[states],
        alpha=5,
    )


def wide_game(options: int) -> ConcealmentGame:
    """One state, where the player loses if the two sides choose nearby options."""
    cells = np.arange(options**2)
    lost = abs(cells // options - cells % options) < options // 10
    return concealment_game_from_arrays(
        transition=sparse.coo_array((np.ones(len(cells)), (cells, 1 + lost)), (3 * len(cells), 3)),
        average=np.full((3, options), 1 / options),
        initial=0,
        winning=[1],
        alpha=5,
    )


def peak(game: ConcealmentGame) -> int:
    """Of reading the game from a file, solving it and storing the run."""
    with tempfile.TemporaryDirectory() as folder:
        document = game.document()
        for key, value in document.items():
            if isinstance(value, pa.Table):
                document[key] = f"{key}.parquet"
                pq.write_table(value, Path(folder, document[key]))
        Path(folder, "game.json").write_text(json.dumps(document))
        return python(folder, *FEINT, "solve", "game.json", "--no-track", "--out", "run").peak


def finish(game: ConcealmentGame) -> float:
    """The CPU seconds to save a solver's state, and to make its answer's figures and tables."""
    run = NewtonRun(UndecidedSubgame.of(game), 1e-4)
    iterate(run, Stopping(1e-4))
    began, answer = time.process_time(), run.answer()
    dict(run.save()), answer.facts(), [list(make()) for make in answer.tables().values()]
    return time.process_time() - began


def main() -> None:
    games = {f"pursuit {d}": example("pursuit", distance=d) for d in (40, 70, 110)}
    for shape in ((150_000, 1, 1), (40_000, 2, 2), (2000, 10, 1), (2000, 4, 30)):
        games[f"random {shape}"] = random_game(*shape)
    games |= {f"wide {options}": wide_game(options) for options in (600, 1500)}
    peak(games["pursuit 40"])  # which compiles the kernels
    base, shares = min(peak(random_game(10, 2, 1)) for _ in range(2)), []
    for name, game in games.items():
        counts = len(game.model.states), len(game.model.cell_draw), game.model.draws.nnz
        used = peak(game) - base
        shares.append(np.array(memory_terms(*counts)) / used)
        ratio = bytes_needed(*counts) / used
        print(f"{name}: {counts}, {used / 1e6:.0f} MB, forecast {ratio:.2f} times that", flush=True)
        rate = finish(game) / bytes_needed(*counts)
        print(f"  finishing takes {rate:.1e} s a byte; SECONDS_PER_BYTE is {SECONDS_PER_BYTE}")
    fitted, _ = nnls(shares, np.ones(len(shares)))  # least squares of the relative errors
    print(f"BYTES_EACH is {BYTES_EACH}, and this fit gives {fitted.round()}")
    print(f"With the fit, forecasts are {(shares @ fitted).round(2)} times the peaks")


if __name__ == "__main__":
    main()
