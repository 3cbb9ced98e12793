"""The identity paper's two games. Their modules load only when one is built."""

from typing import Annotated

from pydantic import Field

from feint.solver.core.fields import Count, Number
from feint.solver.core.game import Game

Alpha = Annotated[Number, Field(ge=0, le=1e12)] | None

# Each state's average chances of wait, request and leave, then where waiting, an accepted request
# and a rejected one lead. A request that has been rejected once cannot be rejected again.
_CYBER = {
    1: ((0.4, 0.5, 0.1), 1, 3, 2),
    2: ((0.25, 0.7, 0.05), 2, 3, None),
    3: ((0.85, 0.1, 0.05), 4, 10, 7),
    4: ((0.65, 0.3, 0.05), 5, 10, 8),
    5: ((0.45, 0.5, 0.05), 1, 3, 2),
    6: ((0.65, 0.3, 0.05), 7, 10, None),
    7: ((0.45, 0.5, 0.05), 8, 10, None),
    8: ((0.25, 0.7, 0.05), 2, 3, None),
}


def cyber(alpha: Alpha = None) -> Game:
    """A client tries to overload a server with two requests at once, and to look ordinary."""
    from feint.solver.concealment.game.builders import concealment_game

    average, rows = {}, []
    for state, (chances, waited, accepted, rejected) in _CYBER.items():
        average[f"s{state}"] = dict(zip(("wait", "request", "leave"), chances, strict=True))
        for action, reply, to in (
            ("wait", None, waited),
            ("request", "accept", accepted),
            ("request", "reject", rejected),
            ("leave", None, 11),
        ):
            if to is not None:
                rows.append(
                    {"from": f"s{state}", "player": action, "opponent": reply, "to": f"s{to}"}
                )
    return concealment_game(
        name="cyber", initial="s1", winning="s10", average=average, transitions=rows, alpha=alpha
    )


def pursuit(
    distance: Annotated[Count, Field(ge=2)] = 6, can_stop: bool = False, alpha: Alpha = None
) -> Game:
    """An evader on a grid gets `distance` blocks from its pursuer, and tries to look ordinary."""
    from feint.experiments.examples.pursuit import pursuit_model
    from feint.solver.concealment.game.game import ConcealmentGame

    return ConcealmentGame("pursuit", *pursuit_model(distance, can_stop), alpha)
