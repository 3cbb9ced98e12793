"""The distribution of a run's score: exact along the likely paths, and sampled along the rest.

Runs that reach a state with the same score are one *path* from there on. A path is followed to all
its next steps for as long as that is cheaper than sampling its share of the runs. In a small game
this leaves little to sample, and in any game the error is at most that of sampling every run.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from feint.solver.concealment.policies.play import Play
from feint.solver.concealment.policies.sampling import require_few_steps, score_runs
from feint.solver.core.arrays import Flags, Floats, Ints, Ragged

BATCHES = 10  # independent samples, whose spread gives a figure's error
_SAME = 1e-5  # nats; paths whose scores round alike go on together, with their mean score
_MOST_WORK = 1e6  # next steps that are followed, in all
_ROUND_WORK = 2000  # what a round costs besides


class Weighted(NamedTuple):
    """Scores with their chances. A score may appear many times."""

    score: Floats
    chance: Floats


class _Paths(NamedTuple):
    state: Ints
    score: Floats
    chance: Floats

    def take(self, chosen: Flags) -> "_Paths":
        return _Paths(*(column[chosen] for column in self))


def score_batches(
    play: Play, evidence: Floats, runs: int, rng: np.random.Generator
) -> list[Weighted]:
    """Independent estimates of the distribution, which are together as good as this many runs."""
    require_few_steps(play, runs)
    paths = _follow(play, evidence, runs)
    ended = play.closed[paths.state] | np.isinf(paths.score)
    exact, rest = paths.take(ended), paths.take(~ended)
    share = rest.chance.sum()
    size = math.ceil(share * runs / BATCHES)
    counts = rng.multinomial(size, rest.chance / share, BATCHES) if size else np.zeros(0, np.int64)
    drawn = np.tile(np.arange(len(rest.state)), BATCHES).repeat(counts.ravel())
    state, score = rest.state[drawn], rest.score[drawn]
    score_runs(play, state, score, evidence, rng)

    # A run that circles for ever by other than average play gathers evidence without end.
    informative = play.game.model.player.total((evidence != 0) & (play.player > 0)) > 0
    endless = play.closed & play.can_reach(play.closed & ~play.stops & informative)
    limit = np.inf if play.player is not play.game.average else -np.inf
    known = np.where(endless[exact.state], limit, exact.score)
    chance = np.append(exact.chance, np.full(size, share / max(size, 1)))
    batches = np.where(endless[state], limit, score).reshape(BATCHES, size)
    return [Weighted(np.append(known, batch), chance) for batch in batches]


def _follow(play: Play, evidence: Floats, runs: int) -> _Paths:
    """Paths whose chances sum to 1. Each has ended, or is not worth following further."""
    model = play.game.model
    chances = play.opponent[model.cell_reply] * play.player[model.cell_action]
    cells = np.flatnonzero(chances > 0)
    action, draw = model.cell_action[cells], model.cell_draw[cells]
    shape = len(play.player), model.draws.shape[0]
    draws = sparse.csr_array((chances[cells], (action, draw)), shape=shape)  # [action, draw]
    outcomes = np.diff(model.draws.indptr)[draw]
    work = np.bincount(model.player.state[action], outcomes, len(model.states))
    options = Ragged(model.player.start, np.arange(len(play.player)))

    paths, spent = _Paths(np.array([model.initial]), np.zeros(1), np.ones(1)), 0.0
    left: list[_Paths] = []  # those that are followed no further
    while True:
        going = ~play.closed[paths.state] & (paths.chance * runs > work[paths.state])
        spent += work[paths.state[going]].sum() + _ROUND_WORK
        if spent > _MOST_WORK or not going.any():
            return _Paths(*map(np.concatenate, zip(*left, paths, strict=True)))
        left.append(paths.take(~going))
        paths = paths.take(going)
        action, path = options.positions(paths.state)
        steps = (draws[action] @ model.draws).tocoo()
        action, path = action[steps.row], path[steps.row]
        paths = _Paths(
            steps.col, paths.score[path] + evidence[action], paths.chance[path] * steps.data
        )
        left.append(paths.take(decided := np.isinf(paths.score)))
        paths = _merged(paths.take(~decided & (paths.chance > 0)), len(model.states))


def _merged(paths: _Paths, states: int) -> _Paths:
    keys = np.round(paths.score / _SAME).astype(np.int64) * states + paths.state
    keys, path = np.unique(keys, return_inverse=True)
    chance = np.bincount(path, paths.chance)
    score = np.bincount(path, paths.chance / chance[path] * paths.score)
    return _Paths(keys % states, score, chance)
