"""The bounds that a solution's stored tables prove."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.arrays import Flags, Floats
from feint.solver.concealment.answer import OPPONENT, PLAYER, VALUES
from feint.solver.concealment.arena import Arena
from feint.solver.concealment.game import ConcealmentGame
from feint.solver.concealment.model import Side
from feint.solver.concealment.proofs import lower_faults, upper_faults
from feint.solver.concealment.tables import read_policy, read_states
from feint.solver.errors import InputError, VerificationError
from feint.solver.files.places import Place
from feint.solver.files.rows import read_rows
from feint.solver.loop import Bounds


def verify(
    game: ConcealmentGame, result: Mapping[str, Any], tables: Mapping[str, pa.Table]
) -> Bounds:
    """The bounds that the stored policies prove.

    The stored values are only a claim: each is checked against the game and its side's policy.
    """
    model = game.model
    if not game.feasible:
        return Bounds(math.inf, math.inf)
    player, opponent = (
        stored_policy(game, tables, side) for side in (model.player, model.opponent)
    )
    lower, upper = _stored_values(game, tables)

    def check(faults: Flags, policy: str, bound: str) -> None:
        if faults.any():
            raise VerificationError(
                f"{policy} does not prove the {bound} bound at {model.named(faults, 5)}"
            )

    check(lower_faults(game, opponent, lower), OPPONENT, "lower")
    if np.isnan(upper).any():
        raise VerificationError(f"{VALUES} has an upper bound that is not a number")
    if upper[model.initial] < math.inf or np.isfinite(upper[Arena.of(game).open]).any():
        check(upper_faults(game, player, upper), PLAYER, "upper")
    return Bounds(float(lower[model.initial]), float(upper[model.initial]))


def stored_policy(game: ConcealmentGame, tables: Mapping[str, pa.Table], side: Side) -> Floats:
    """One side's policy in a solution's tables."""
    if (name := f"{side.role}_policy") not in tables:
        raise VerificationError(f"the table {name} is missing")
    try:
        policy, missing, _ = read_policy(tables[name], Place(name), game.model, side)
    except InputError as error:
        raise VerificationError(str(error)) from None
    if missing.any():
        raise VerificationError(f"{name} has no rows for {game.model.named(missing, 5)}")
    return policy


def _stored_values(game: ConcealmentGame, tables: Mapping[str, pa.Table]) -> list[Floats]:
    """Both bounds by state, with 0 in place of the infinity where no safe action leads."""
    try:
        table = tables[VALUES]
        rows = read_rows(table.select(["state"]), Place(VALUES), ["state"], ())
        states = read_states(rows, "state", game.model)
        columns = [table[key].cast(pa.float64()).to_numpy() for key in Bounds._fields]
    except (KeyError, InputError, pa.ArrowException) as error:
        raise VerificationError(f"the table {VALUES} is missing or damaged: {error}") from None
    order, playable = np.argsort(states), game.playable
    if not np.array_equal(states[order], np.arange(len(playable))):
        raise VerificationError(f"{VALUES} does not have one row for each state")
    return [np.where(playable, column[order], 0) for column in columns]
