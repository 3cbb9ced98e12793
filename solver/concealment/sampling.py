"""Seeded runs of a pair of policies."""

from typing import Any, NamedTuple

import numpy as np

from feint.solver.arrays import Flags, Floats, Ints, inlined, kernel
from feint.solver.concealment.model import structure
from feint.solver.concealment.play import Play
from feint.solver.errors import TooLargeError

MOST_STEPS = 10**10  # that one call may be expected to take
_STEPS_AT_A_TIME = 2_000_000  # between two looks at Ctrl-C


class Sample(NamedTuple):
    score: Floats  # each run's log-likelihood ratio
    visits: Ints  # [state]
    replies: Ints  # [reply], among the first visits to its state


def sample_runs(
    play: Play,
    runs: int,
    rng: np.random.Generator,
    evidence: Floats | None = None,
    kept: int = 0,
) -> Sample:
    """Runs until play stops or starts to circle. With each action's `evidence`, they are scored."""
    game, model = play.game, play.game.model
    if runs * max(play.steps, 1) > MOST_STEPS:
        raise TooLargeError(
            f"{runs:,} runs of {play.steps:.4g} steps on average pass the limit of {MOST_STEPS:,} "
            "sampled steps; ask for fewer"
        )
    visits, replies = np.zeros(len(model.states), np.int64), np.zeros(len(play.opponent), np.int64)
    weights = np.zeros(len(play.player)) if evidence is None else evidence
    # A run that circles for ever by other than average play gathers evidence without end.
    telling = model.player.total((weights != 0) & (play.player > 0)) > 0
    endless = play.closed & play.can_reach(play.closed & ~play.stops & telling)
    limit = np.inf if play.player is not game.average else -np.inf
    scores, batch = [np.zeros(0)], max(1, int(_STEPS_AT_A_TIME / max(play.steps, 1)))
    for done in range(0, runs, batch):
        size = min(batch, runs - done)
        score, end = np.empty(size), np.empty(size, np.int64)
        _sample(
            int(rng.integers(2**32)),
            model.initial,
            play.closed,
            *model.layout,
            (*structure(model.draws), model.draws.data),
            play.player,
            play.opponent,
            weights,
            kept,
            score,
            end,
            visits,
            replies,
        )
        if evidence is not None:
            scores.append(np.where(endless[end], limit, score))
    return Sample(np.concatenate(scores), visits, replies)


@inlined
def _pick(p: Floats, first: Any, end: Any) -> int:
    """An index drawn with the chances p. It has no branch that depends on the draw."""
    left, picked = np.random.random(), first
    for i in range(np.uint64(first), np.uint64(end)):
        picked = np.int64(i) if (p[i] > 0) & (left >= 0) else picked
        left -= p[i]
    return int(picked)


@kernel
def _sample(
    seed: int,
    initial: int,
    stop: Flags,  # [state]
    action_start: Ints,
    reply_start: Ints,
    reply_cells: Ints,
    cell_draw: Ints,
    draws: tuple[Ints, Ints, Floats],
    player: Floats,
    opponent: Floats,
    evidence: Floats,  # [action]
    kept: int,
    score: Floats,  # [run], filled in with the sum of its evidence
    end: Ints,  # [run], filled in with its last state
    visits: Ints,  # [state], added to
    replies: Ints,  # [reply], added to on the first `kept` visits to its state
) -> None:
    """Play runs from the initial state until they stop, or their score is infinite.

    They take their steps side by side, so that one need not wait for another's memory.
    """
    np.random.seed(seed)
    start, to, p = draws
    going, drawn = np.empty(len(score), np.int64), np.empty(len(score), np.int64)
    count = 0 if stop[initial] else len(score)
    for run in range(len(score)):
        going[run], score[run], end[run] = run, 0.0, initial
    while count:
        for i in range(count):
            s = end[going[i]]
            action = _pick(player, action_start[s], action_start[s + 1])
            reply = _pick(opponent, reply_start[s], reply_start[s + 1])
            score[going[i]] += evidence[action]
            replies[reply] += visits[s] < kept
            visits[s] += 1
            drawn[i] = reply_cells[reply] + action - action_start[s]
        for i in range(count):
            drawn[i] = cell_draw[drawn[i]]
        left = 0
        for i in range(count):
            run, draw = going[i], drawn[i]
            end[run] = to[_pick(p, np.int64(start[draw]), np.int64(start[draw + 1]))]
            going[left] = run
            left += (not stop[end[run]]) & (abs(score[run]) < np.inf)
        count = left
