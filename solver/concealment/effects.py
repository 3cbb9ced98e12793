"""What an opponent's policy does to the average players that it also meets."""

from typing import Any

import numpy as np

from feint.solver.arrays import Floats
from feint.solver.concealment.game import ConcealmentGame
from feint.solver.concealment.play import Play


def average_players(game: ConcealmentGame, opponent: Floats) -> dict[str, Any]:
    """What a policy does to average players: how they fare, and how their actions are answered.

    `replies` covers the actions that the opponent can affect at some state.
    """
    model, play = game.model, Play(game, game.average, opponent)
    actions, replies = (side.options.items for side in (model.player, model.opponent))
    width, visits = len(model.opponent.names), play.pair_visits()
    matters = np.isin(actions, actions[model.contested])[model.cell_action]
    cells = np.flatnonzero(matters & model.opponent.named[model.cell_reply] & (visits > 0))
    pairs, pair = np.unique(
        actions[model.cell_action[cells]] * width + replies[model.cell_reply[cells]],
        return_inverse=True,
    )
    taken = np.bincount(actions[model.cell_action], visits)
    answered = [
        {
            "player": model.player.names[key // width],
            "opponent": model.opponent.names[key % width],
            "per_run": float(count),
            "share": float(count / taken[key // width]),
        }
        for key, count in zip(pairs, np.bincount(pair, visits[cells]), strict=True)
    ]
    return {"win_probability": play.chance(model.winning), "steps": play.steps, "replies": answered}


def describe_average_players(effect: dict[str, Any]) -> str:
    """`average_players` as a sentence, with the commonest actions first."""
    answers: dict[str, list[str]] = {}
    for row in sorted(effect["replies"], key=lambda row: -row["per_run"]):
        answers.setdefault(row["player"], []).append(f"{row['opponent']} {row['share']:.1%}")
    met = [
        f"; their {action!r} meets {', '.join(shares[:4])}" for action, shares in answers.items()
    ]
    return (
        f"Average players win with probability {effect['win_probability']:.4g} against this "
        f"opponent, in runs of {effect['steps']:.4g} steps on average{''.join(met[:3])}."
    )
