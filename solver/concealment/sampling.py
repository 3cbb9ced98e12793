"""Seeded runs of a pair of policies."""

from typing import NamedTuple

import numpy as np

from feint.solver.arrays import Floats, Ints
from feint.solver.concealment import kernels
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
        kernels.sample(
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
