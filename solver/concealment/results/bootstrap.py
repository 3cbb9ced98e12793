"""How far a result could move with another log: a percentile bootstrap over the log's runs.

A resample draws as many runs as the log has, with replacement, estimates the average player from
them and solves that game. Resampling alone never varies an action that the log lacks, so each
action's smoothing is drawn too, from a gamma distribution with that mean. With the default of 1/2,
that is Jeffreys' prior.

Two biases add up over many states, and resampling shows neither. Noise can take most resamples to
one side of the log's own result. And smoothing draws every rarely seen state towards uniform play,
which may help or hurt the player at all of them. So the log is also solved with the smoothing that
favours the player, and with the one that hinders it: its two *extremes*. An interval covers the
middle 95% of the resamples, and the same range moved until their median is at the log's own result
or at either extreme. These intervals are statistics, and prove nothing.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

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
from feint.solver.core.units import finite, plural

RESAMPLES, EXTREMES = "resamples", "smoothing_extremes"  # the tables, with a row for each
LEAST = 39  # resamples, whose least and greatest are a 95% interval
_USUAL = 199
_GAP = 1e-4  # of each resample's solve
_TILT = 1.5  # of the smoothing, in the extremes
COLUMNS = pa.schema((key, pa.float64()) for key in ("lower", "upper", "kl", "win_probability"))
_CUT_SHORT = Status.TIME_LIMIT, Status.ITERATION_LIMIT, Status.INTERRUPTED

# Work is counted in pairs of actions times iterations, so that it is the same on any machine.
_PER_ITERATION = 10_000  # what an iteration costs in the smallest game
_USUAL_WORK, _MOST_WORK = 2e8, 1e9  # about 10 and 60 seconds


class Bootstrap(NamedTuple):
    """The results that were solved, of the two extremes and of the resamples `asked` for."""

    extremes: pa.Table
    resamples: pa.Table
    asked: int

    @classmethod
    def of(cls, results: pa.Table, asked: int) -> "Bootstrap":
        """From what `resample` gives."""
        return cls(results[:2], results[2:], asked)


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


def resample(
    game: ConcealmentGame, count: int, player: Floats, seed: int, stopping: Stopping
) -> pa.Table:
    """The results of this policy's extremes, then of `count` resamples, until the run must stop."""
    rows, stopping = [], replace(stopping, gap=_GAP, floor=1e-9)
    resamples = islice(_averages(game, np.random.default_rng(seed)), count)
    for average in chain(_extremes(game, player), resamples) if count else ():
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


def _extremes(game: ConcealmentGame, player: Floats) -> Iterator[Floats]:
    """The average player with more smoothing on the actions that this policy favours, then less.

    The first has none on the others, wherever the log has a step. The second has none on the
    favoured ones where the log has many steps, since nothing then bounds how rare an unseen one is.
    """
    assert game.estimate is not None
    side, seen, favoured = game.model.player, game.estimate.seen, player > game.average
    steps = side.total(seen)[side.state]
    for of_favoured, of_others in ((_TILT, steps == 0), ((steps < RARE) / _TILT, _TILT)):
        yield shares(
            side, seen + game.estimate.smoothing * np.where(favoured, of_favoured, of_others)
        )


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
    game: ConcealmentGame, solved: Bootstrap, own: Mapping[str, float | None]
) -> dict[str, Any]:
    """The result's field `bootstrap`, given the log's `own` figures. An infinite end is None."""
    assert game.estimate is not None
    extremes, resamples, asked = solved
    drawn = {key: resamples[key].to_numpy() for key in COLUMNS.names}

    def interval(low: str, high: str, most: float) -> dict[str, float | None] | None:
        """From the k-th least of B values to the k-th greatest, for k = 2.5% of B + 1."""
        if len(resamples) < LEAST or np.isnan(drawn[low]).any():
            return None
        k = (len(resamples) + 1) // (LEAST + 1)
        least = np.sort(drawn[low])[k - 1] + min(moves(low))
        greatest = np.sort(drawn[high])[-k] + max(moves(high))
        return {"low": finite(float(max(least, 0))), "high": finite(float(min(greatest, most)))}

    def moves(key: str) -> list[float]:
        """How far the resamples' median is from each place that the range is moved to."""
        median = float(np.median(drawn[key]))
        centres = [own[key], *extremes[key].to_pylist()] if median < math.inf else []
        return [0.0, *(centre - median for centre in centres if centre is not None)]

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
    opening = f"The average player is estimated from {plural(runs, 'logged run')}"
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
    elif found["value"]["high"] is None:
        lines.append(
            "The interval has no upper end, as a sure win needs an action that the log never "
            "shows, and nothing says how rare that action is."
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
