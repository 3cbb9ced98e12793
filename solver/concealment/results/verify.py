"""The bounds that a solution's stored tables prove."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.model import ActionSets
from feint.solver.concealment.game.tables import read_policy, read_states
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.policies.proofs import Proof, lower_violations, upper_violations
from feint.solver.concealment.results import bootstrap
from feint.solver.concealment.results.answer import OPPONENT, PLAYER, VALUES, Equilibrium
from feint.solver.concealment.results.claims import check_facts, check_tables
from feint.solver.core.arrays import Flags, Floats
from feint.solver.core.errors import InputError, VerificationError
from feint.solver.core.loop import Bounds
from feint.solver.core.places import Place
from feint.solver.files.rows import read_rows


def verify(
    game: ConcealmentGame, result: Mapping[str, Any], tables: Mapping[str, pa.Table]
) -> Bounds:
    """The bounds that the stored policies prove, once the result's facts and tables are checked."""
    if game.logged is None and "rarely_seen" in result:  # its folder has only each state's steps
        (logged,) = _by_state(game, tables, "states", ["logged_steps"])
        game = ConcealmentGame(game.name, game.model, game.average, game.alpha, logged.astype(int))
    if game.feasible:
        answer = Equilibrium(game, *_proofs(game, tables), _resampled(game, result, tables))
    else:
        nothing = Proof(game.average, np.full(len(game.model.states), math.inf))
        answer = Equilibrium(game, nothing, nothing)
    check_facts(answer, result)
    check_tables(answer, tables)
    return Bounds(*(float(p.values[game.model.initial]) for p in (answer.lower, answer.upper)))


def _resampled(
    game: ConcealmentGame, result: Mapping[str, Any], tables: Mapping[str, pa.Table]
) -> bootstrap.Bootstrap | None:
    """The bootstrap is no proof, so its intervals are only held to the stored resamples."""
    if not bootstrap.is_wanted(game):
        return None
    for name in (bootstrap.EXTREMES, bootstrap.RESAMPLES):
        if name not in tables or tables[name].schema != bootstrap.COLUMNS:
            raise VerificationError(f"the table {name} is missing or damaged")
    table, asked = tables[bootstrap.RESAMPLES], (result.get("bootstrap") or {}).get("asked")
    asked = max(asked if isinstance(asked, int) else 0, len(table))
    return bootstrap.Bootstrap(tables[bootstrap.EXTREMES], table, asked)


def _proofs(game: ConcealmentGame, tables: Mapping[str, pa.Table]) -> tuple[Proof, Proof]:
    """The stored values are only a claim: each is checked against its side's policy."""
    model = game.model
    player = stored_policy(game, tables, model.player)
    opponent = stored_policy(game, tables, model.opponent)
    stored = _by_state(game, tables, VALUES, Bounds._fields)
    # No safe action leads to a state of infinite value, so any number will do there.
    lower, upper = (np.where(game.finite_value, bound, 0) for bound in stored)

    def check(violations: Flags, policy: str, bound: str) -> None:
        if violations.any():
            raise VerificationError(
                f"{policy} does not prove the {bound} bound at {model.named(violations, 5)}"
            )

    check(lower_violations(game, opponent, lower), OPPONENT, "lower")
    if np.isnan(upper).any():
        raise VerificationError(f"{VALUES} has an upper bound that is not a number")
    if (
        upper[model.initial] < math.inf
        or np.isfinite(upper[UndecidedSubgame.of(game).undecided]).any()
    ):
        check(upper_violations(game, player, upper), PLAYER, "upper")
    check(~game.finite_value & (np.minimum(*stored) != math.inf), PLAYER, "finite")
    return Proof(opponent, lower), Proof(player, upper)


def stored_policy(
    game: ConcealmentGame, tables: Mapping[str, pa.Table], side: ActionSets
) -> Floats:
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


def _by_state(
    game: ConcealmentGame, tables: Mapping[str, pa.Table], name: str, keys: Sequence[str]
) -> list[Floats]:
    """Some columns of a table with a row for each state, in the game's order."""
    try:
        table = tables[name]
        rows = read_rows(table.select(["state"]), Place(name), ["state"], ())
        states = read_states(rows, "state", game.model)
        columns = [table[key].cast(pa.float64()).to_numpy() for key in keys]
    except (KeyError, InputError, pa.ArrowException) as error:
        raise VerificationError(f"the table {name} is missing or damaged: {error}") from None
    order = np.argsort(states)
    if not np.array_equal(states[order], np.arange(len(game.model.states))):
        raise VerificationError(f"{name} does not have one row for each state")
    return [column[order] for column in columns]
