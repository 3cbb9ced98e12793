"""Policies that users give: by a preferred action, or as a table that may leave states out."""

from typing import Any

import numpy as np

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.model import ActionSets
from feint.solver.concealment.game.tables import read_policy
from feint.solver.concealment.policies.play import Play, Player
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import suggest
from feint.solver.core.fields import to_probability
from feint.solver.core.places import Place


def preferring(game: ConcealmentGame, side: ActionSets, text: str, place: Place) -> Floats:
    """`ACTION` or `ACTION=P`: that action where there is one, and the rest uniformly."""
    name, chance = text, 1.0
    if text not in side.names and "=" in text:
        name, _, number = text.rpartition("=")
        try:
            chance = to_probability(number)
        except ValueError as error:
            raise place.error(f"{number!r} is not valid; {error}") from None
    used = [side.names[word] for word in np.unique(side.options.items[side.named])]
    if name not in used:
        raise place.error(f"the {side.role} has no action {name!r}; {suggest(name, used)}")
    liked = side.options.items == side.names.index(name)
    others = ~liked & (game.permissible if side is game.model.player else True)
    share = chance * side.total(liked)[side.state]
    share = np.where(side.total(others)[side.state] > 0, share, 1)
    return np.asarray(share * liked + (1 - share) * side.evenly(others))


def completed(game: ConcealmentGame, side: ActionSets, table: Any, place: Place) -> Floats:
    """A table's policy. It may leave out the states where its choice can make no difference."""
    model = game.model
    policy, missing, _ = read_policy(table, place, model, side)
    if side is model.player:
        policy = np.where(missing[side.state], game.average, policy)
        pair = policy, model.opponent.evenly()
    else:
        missing &= model.player.total(model.contested) > 0
        pair = model.player.evenly(), policy
    if missing.any() and (missing := missing & Play(game, *pair, stops=missing).reached).any():
        raise place.error(
            f"the {side.role}'s policy has no rows for {model.named(missing)}, which play can "
            "reach; add them"
        )
    return policy


def switching(game: ConcealmentGame, table: Any, place: Place) -> Player:
    """A learned policy, which switches to average play at any state that its table leaves out."""
    model = game.model
    policy, _, listed = read_policy(table, place, model, model.player)
    return Player(np.where(listed[model.player.state], policy, game.average), ~listed & ~model.over)
