"""Policies and values as tables that a person can read, with the most visited states first."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from feint.solver.concealment.policies.play import Play
from feint.solver.core.errors import SolverError
from feint.solver.files.sheets import plain


def by_visits(play: Play, values: pa.Table) -> dict[str, pa.Table]:
    """The tables `player`, `opponent` and `values`."""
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
    at = visits[[model.index[state] for state in values["state"].to_pylist()]]
    tables["values"] = values.add_column(1, "visits", [at]).take(np.argsort(-at, kind="stable"))
    return tables
