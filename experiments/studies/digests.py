"""A concealment run's policies and values as readable tables, the most visited states first."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from feint.experiments.reports.naming import STORED
from feint.experiments.runs.solution import Solution
from feint.experiments.studies.policies import PolicyReader
from feint.solver.core.errors import SolverError
from feint.solver.core.places import Place
from feint.solver.files.sheets import plain


def negligible(solution: Solution) -> float:
    """A chance under this is below what the solve was asked to resolve, and is shown as 0."""
    return min(float(solution.settings["gap"]), 1e-4)


def rounding_note(solution: Solution) -> list[str]:
    """A line, if the digests show any of the run's chances or visits as 0."""
    least, tables = negligible(solution), solution.tables
    columns = {"player_policy": "p", "opponent_policy": "p", "occupancy": "occupancy"}
    small = [
        name
        for name, key in columns.items()
        if name in tables and (tables[name][key].to_numpy() < least).any()
    ]
    note = f"chances and visits under {least:g} may show as 0; see --table {' or '.join(small)}"
    return [note] if small else []


def concealment_digests(
    read: PolicyReader, place: Place, player: object = STORED, opponent: object = STORED
) -> dict[str, pa.Table]:
    """The tables `player`, `opponent` and `values`, or for a game that cannot be won, `states`."""
    solution = read.solution
    assert solution is not None
    if "player_policy" not in solution.tables:
        return {"states": plain(solution.tables["states"])}
    game, model, least = read.game, read.game.model, negligible(solution)
    mine = read.player(player, place / "player")
    theirs = read.opponent(opponent, place / "opponent")
    play, policy = read.play(mine, theirs), mine.policy
    if isinstance(player, str) and player == STORED:  # an action that is rare for all stays
        policy = np.where((policy < least) & (game.average >= least), 0, policy)
    if isinstance(opponent, str) and opponent == STORED:
        theirs = np.where(theirs < least, 0, theirs)
    visits = np.full(len(model.states), np.nan)
    with suppress(SolverError):  # play may last too long to count them
        visits = play.whole_visits
    shown = np.where(visits < least, 0, visits)
    tables = {}
    for side, odds in (
        (model.player, {"probability": policy, "average": game.average}),
        (model.opponent, {"probability": theirs}),
    ):
        rows = np.flatnonzero(side.sizes[side.state] > 1)
        rows = rows[np.argsort(-visits[side.state[rows]], kind="stable")]
        columns = {"state": model.labels(side.state[rows]), "visits": shown[side.state[rows]]}
        columns["action"] = side.labels(rows)
        tables[side.role] = plain(pa.table(columns | {key: p[rows] for key, p in odds.items()}))
    values = plain(solution.tables["values"])
    at = [model.index[state] for state in values["state"].to_pylist()]
    order = np.argsort(-visits[at], kind="stable")
    tables["values"] = values.add_column(1, "visits", [shown[at]]).take(order)
    return tables
