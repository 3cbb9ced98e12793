"""A concealment run's policies and values as readable tables, the most visited states first."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from feint.experiments.reports.naming import STORED
from feint.experiments.studies.policies import PolicyReader
from feint.solver.core.errors import SolverError
from feint.solver.core.places import Place
from feint.solver.files.sheets import plain


def concealment_digests(
    read: PolicyReader, place: Place, player: object = STORED, opponent: object = STORED
) -> dict[str, pa.Table]:
    """The tables `player`, `opponent` and `values`, or for a game that cannot be won, `states`."""
    solution = read.solution
    assert solution is not None
    if "player_policy" not in solution.tables:
        return {"states": plain(solution.tables["states"])}
    play = read.play(
        read.player(player, place / "player"), read.opponent(opponent, place / "opponent")
    )
    game, model = play.game, play.game.model
    visits = np.full(len(model.states), np.nan)
    with suppress(SolverError):  # play may last too long to count them
        visits = play.whole_visits
    tables = {}
    for side, odds in (
        (model.player, {"probability": play.player, "average": game.average}),
        (model.opponent, {"probability": play.opponent}),
    ):
        rows = np.flatnonzero(side.sizes[side.state] > 1)
        rows = rows[np.argsort(-visits[side.state[rows]], kind="stable")]
        columns = {"state": model.labels(side.state[rows]), "visits": visits[side.state[rows]]}
        columns["action"] = side.labels(rows)
        tables[side.role] = plain(pa.table(columns | {key: p[rows] for key, p in odds.items()}))
    values = plain(solution.tables["values"])
    at = visits[[model.index[state] for state in values["state"].to_pylist()]]
    tables["values"] = values.add_column(1, "visits", [at]).take(np.argsort(-at, kind="stable"))
    return tables
