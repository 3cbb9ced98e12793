"""What an opponent's policy does to the average players that it also meets."""

from typing import Any

import numpy as np
from scipy import sparse

from feint.solver.concealment.game.model import ActionSets
from feint.solver.concealment.policies.play import Play
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import SolverError, listing

MOST_LISTED = 1000  # entries in any list of a result


def average_players(play: Play, most: int = MOST_LISTED) -> dict[str, Any] | None:
    """How average players fare in this play of theirs, and how their actions are answered.

    `replies` covers the actions that the opponent can affect at some state, and at `most` the
    commonest pairs. It is None if the play lasts too long for double precision.
    """
    try:
        model, visits = play.game.model, play.action_visits()
    except SolverError:
        return None
    words = model.player.options.items
    matters = np.bincount(words, model.contested)[words] > 0
    actions = _by_name(model.player, visits * matters)
    met = actions.T @ _by_name(model.opponent, play.opponent * model.opponent.named)
    pairs, taken = met.tocsr().sorted_indices().tocoo(), np.bincount(words, visits)
    rows = np.arange(pairs.nnz)
    if pairs.nnz > most:  # pairs that tie are left out together, or rounding would choose
        rows = rows[pairs.data > np.sort(pairs.data)[-most - 1] * (1 + 1e-6)]
    answered = [
        {
            "player": model.player.names[action],
            "opponent": model.opponent.names[reply],
            "per_run": float(count),
            "share": float(count / taken[action]),
        }
        for action, reply, count in zip(
            pairs.row[rows], pairs.col[rows], pairs.data[rows], strict=True
        )
    ]
    return {"win_probability": play.win_probability, "steps": play.steps, "replies": answered}


def _by_name(side: ActionSets, weights: Floats) -> sparse.csr_array:
    """The options' weights as a matrix [state, name]."""
    shape = len(side.sizes), len(side.names)
    return sparse.csr_array((weights, side.options.items, side.start), shape=shape)


def describe_average_players(effect: dict[str, Any] | None) -> str:
    """`average_players` as a sentence, with the commonest actions first."""
    if effect is None:
        return "Against this opponent, average players' runs last too long to be worked out."
    answers: dict[str, list[str]] = {}
    for row in sorted(effect["replies"], key=lambda row: -row["per_run"]):
        answers.setdefault(row["player"], []).append(f"{row['opponent']} {row['share']:.1%}")
    met = [f"; their {action!r} meets {listing(shares, 4)}" for action, shares in answers.items()]
    if len(met) > 3:
        met[3:] = [f"; --json has {len(met) - 3:,} more of their actions"]
    return (
        f"Average players win with probability {effect['win_probability']:.4g} against this "
        f"opponent, in runs of {effect['steps']:.4g} steps on average{''.join(met)}."
    )
