"""How far a result could move with another log: a percentile bootstrap over the log's runs.

A resample draws as many runs as the log has, with replacement, estimates the average player from
them and solves that game. Resampling alone never varies an action that the log lacks, so each
action's smoothing is drawn too, from a gamma distribution with that mean. With the default of 1/2,
that is Jeffreys' prior.

Noise at each of many states adds up to a bias, which can take most resamples to one side of the
log's own result. So an interval covers both the middle 95% of the resamples, and the same range
moved until their median is at that result. These intervals are statistics, and prove nothing.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.concealment.game.estimate import shares
from feint.solver.concealment.game.game import RARE, ConcealmentGame
from feint.solver.concealment.newton.solver import PerturbedNewton
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.policies.play import Play
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import SolverError
from feint.solver.core.loop import Status, Stopping, iterate
from feint.solver.core.texts import mix
from feint.solver.core.units import finite

RESAMPLES = "resamples"  # the table, with a row for each
LEAST = 39  # resamples, whose least and greatest are a 95% interval
_USUAL = 199
_GAP = 1e-4  # of each resample's solve
COLUMNS = pa.schema((key, pa.float64()) for key in ("lower", "upper", "kl", "win_probability"))
_CUT_SHORT = Status.TIME_LIMIT, Status.ITERATION_LIMIT, Status.INTERRUPTED

# Work is counted in pairs of actions times iterations, so that it is the same on any machine.
_PER_ITERATION = 10_000  # what an iteration costs in the smallest game
_USUAL_WORK, _MOST_WORK = 2e8, 1e9  # about 10 and 60 seconds


def is_wanted(game: ConcealmentGame) -> bool:
    return game.feasible and game.estimate is not None and game.estimate.resamples != 0


def planned(game: ConcealmentGame, iterations: int) -> int:
    """The resamples that the game asks for, or that are cheap if a solve takes these iterations."""
    assert game.estimate is not None
    if game.estimate.counts.shape[0] < 2:
        return 0
    if game.estimate.resamples is not None:
        return game.estimate.resamples
    work = (len(game.model.cell_draw) + game.model.draws.nnz + _PER_ITERATION) * max(iterations, 1)
    return 0 if LEAST * work > _MOST_WORK else int(np.clip(_USUAL_WORK // work, LEAST, _USUAL))


def resample(game: ConcealmentGame, count: int, seed: int, stopping: Stopping) -> pa.Table:
    """The results of `count` resamples, or of those that are solved before the run must stop."""
    rows, stopping = [], replace(stopping, gap=_GAP, floor=1e-9)
    for average in islice(_averages(game, np.random.default_rng(seed)), count):
        other = ConcealmentGame(game.name, game.model, average, game.alpha)
        if (other.permissible == game.permissible).all():
            other.regions = game.regions
        method = PerturbedNewton(UndecidedSubgame.of(other), _GAP)
        if stopping.cut_short(method):
            break
        status, history = iterate(method, stopping)
        if status in _CUT_SHORT:
            break
        row = {"lower": history[-1].lower, "upper": history[-1].upper}
        if not other.feasible:
            row["kl"] = math.inf
        else:
            with suppress(SolverError):  # play may last too long to be worked out
                play = Play(other, method.upper.policy, method.lower.policy)
                row |= {"kl": play.kl, "win_probability": play.win_probability}
        rows.append(row)
    return pa.Table.from_pylist(rows, COLUMNS)


def _averages(game: ConcealmentGame, rng: np.random.Generator) -> Iterator[Floats]:
    """Each resample's average player. Like runs are drawn together, in the order of their hashes,
    so that the order of the log's rows and of the game's changes nothing."""
    assert game.estimate is not None
    counts, keys = game.estimate.counts, game.option_hashes(game.model.player)
    entries = mix(mix(keys[counts.indices] + counts.data.astype(np.uint64)))
    _, first, alike = np.unique(
        np.add.reduceat(entries, counts.indptr[:-1]), return_index=True, return_counts=True
    )
    kinds, runs, rank = counts[first].T, counts.shape[0], np.argsort(np.argsort(keys))
    while True:
        seen = kinds @ rng.multinomial(runs, alike / runs)
        smoothing = rng.gamma(game.estimate.smoothing, size=len(keys))[rank]
        floor = 1e-100 * (game.estimate.smoothing > 0)  # as a small shape underflows to 0
        yield shares(game.model.player, seen + np.maximum(smoothing, floor))


def intervals(
    game: ConcealmentGame, resamples: pa.Table, asked: int, own: Mapping[str, float | None]
) -> dict[str, Any]:
    """The result's field `bootstrap`, given the log's `own` figures. An infinite end is None."""
    assert game.estimate is not None
    drawn = {key: resamples[key].to_numpy() for key in COLUMNS.names}

    def interval(low: str, high: str, most: float) -> dict[str, float | None] | None:
        """From the k-th least of B values to the k-th greatest, for k = 2.5% of B + 1."""
        if len(resamples) < LEAST or np.isnan(drawn[low]).any():
            return None
        k = (len(resamples) + 1) // (LEAST + 1)
        least = np.sort(drawn[low])[k - 1] - max(bias(low), 0)
        greatest = np.sort(drawn[high])[-k] - min(bias(high), 0)
        return {"low": finite(float(max(least, 0))), "high": finite(float(min(greatest, most)))}

    def bias(key: str) -> float:
        median, figure = finite(float(np.median(drawn[key]))), own[key]
        return 0.0 if median is None or figure is None else median - figure

    most = math.inf if game.alpha is None else game.alpha
    return {
        "level": 0.95,
        "runs": game.estimate.counts.shape[0],
        "asked": asked,
        "resamples": len(resamples),
        "infinite": int(np.isinf(drawn["lower"]).sum()),
        "value": interval("lower", "upper", most),
        "kl": interval("kl", "kl", most),
        "win_probability": interval("win_probability", "win_probability", 1.0),
    }


def describe_bootstrap(facts: Mapping[str, Any]) -> list[str]:
    """A result's `bootstrap` in a sentence or a few."""
    if not (found := facts.get("bootstrap")):
        return []
    runs, done, asked = found["runs"], found["resamples"], found["asked"]
    opening = f"The average player is estimated from {runs:,} logged run{'s' * (runs != 1)}"
    if found["value"] is None:
        if runs < 2:
            why = "that takes more runs"
        elif not asked:
            why = f"the game is slow to solve; ask for one with --set average.resamples={LEAST}"
        else:
            why = (
                f"the run stopped after {done:,} resamples, and it takes {LEAST}; `feint resume` "
                "finishes them, given the time"
            )
        return [f"{opening}, and the bounds ignore that error. There is no interval for it: {why}."]
    titles = {"value": "the value"}
    if facts["alpha"] is not None:
        titles |= {"kl": "the KL", "win_probability": "the probability of winning"}
    spans = ", ".join(
        f"{title} in {_text(found[key])}" for key, title in titles.items() if found[key]
    )
    count = f"{done:,}" if done == asked else f"the run stopped after {done:,} of {asked:,}"
    lines = [
        f"{opening}, and the proven bounds are for that estimate. For the true average player, "
        f"a 95% bootstrap interval puts {spans} (statistical, not a proof; {count} resamples)."
    ]
    if found["infinite"]:
        lines.append(
            f"The value is infinite in {found['infinite']:,} resamples, which lack a rare action "
            "that a sure win needs."
        )
    if runs < RARE or facts["rarely_seen"]:
        lines.append(
            f"That interval is rough, and may miss more often, as the log has under {RARE} "
            + ("runs." if runs < RARE else "steps at some states.")
        )
    return lines


def _text(interval: Mapping[str, float | None]) -> str:
    ends = (math.inf if end is None else end for end in (interval["low"], interval["high"]))
    return "[{:.4g}, {:.4g}]".format(*ends)
