"""An average player that is estimated from a log, and what it takes to estimate it again."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from feint.solver.concealment.game.model import ActionSets, MarkovGame
from feint.solver.core.arrays import Floats, Ints
from feint.solver.core.units import plural

_FEW = 0.05  # of a log's runs


class Dropped(NamedTuple):
    """The runs that were left out of a log, `of` how many, and their impossible steps."""

    runs: int
    of: int
    steps: int

    def __str__(self) -> str:
        biased = " So many may bias the result, and no interval allows for that."
        steps, ending = plural(self.steps, "impossible step"), biased * (self.runs > _FEW * self.of)
        return f"Dropped {self.runs:,} of the log's {self.of:,} runs, for {steps}.{ending}"


@dataclass(frozen=True, eq=False)
class Estimate:
    """How often each logged run took each action."""

    counts: sparse.csr_array  # [run, action]
    smoothing: float
    resamples: int | None = None  # for the bootstrap; by default as many as are cheap
    dropped: Dropped | None = None
    stopped: int = 0  # how many runs stop before the game ends
    left: int = 0  # how many others just stopped, and count as leaving

    @property
    def seen(self) -> Ints:
        return np.asarray(self.counts.sum(axis=0), np.int64)

    def average(self, side: ActionSets) -> Floats:
        """Each action's share of its state's steps, after smoothing."""
        seen = self.seen
        return shares(side, np.where(side.total(seen)[side.state] > 0, seen + self.smoothing, 1.0))

    def document(self, model: MarkovGame) -> dict[str, Any]:
        """The keys `seen` and `estimated` of a game file."""
        entries = self.counts.tocoo()
        columns = model.option_columns(model.player, entries.col)
        return {
            "seen": pa.table(columns | {"count": entries.data, "run": entries.row}),
            "estimated": {
                "smoothing": self.smoothing,
                "resamples": self.resamples,
                "dropped": self.dropped and self.dropped._asdict(),
                "stopped": self.stopped,
                "left": self.left,
            },
        }


def counts_by_run(run: Ints, action: Ints, count: Ints, side: ActionSets) -> sparse.csr_array:
    """The matrix [run, action] of the runs that take any action."""
    runs, row = np.unique(run, return_inverse=True)
    return sparse.csr_array((count, (row, action)), shape=(len(runs), len(side.state)))


def shares(side: ActionSets, weights: Floats) -> Floats:
    """Each action's share of its state's weight. A state with none has no permissible choice."""
    total = side.total(weights)[side.state]
    alone: Floats = (side.sizes == 1)[side.state] * 1.0
    return np.divide(weights, total, out=alone, where=total > 0)
