"""A concealment run's policies and values as tables that a person can read."""

import pyarrow as pa

from feint.experiments.reports.naming import STORED
from feint.experiments.studies.policies import PolicyReader
from feint.solver.concealment.results.digests import by_visits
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
    return by_visits(play, plain(solution.tables["values"]))
