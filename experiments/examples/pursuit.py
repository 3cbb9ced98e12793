"""The identity paper's pursuit-evasion game (§7.2), built directly as arrays."""

from itertools import product

import numpy as np
from scipy import sparse

from feint.solver.concealment.game.model import ActionSets, MarkovGame
from feint.solver.concealment.game.sizing import require_room
from feint.solver.core.arrays import Floats, Ints, Ragged, offsets
from feint.solver.core.places import Place

# Moves on the grid. The evader's are those that an average one makes on some intersection.
MOVES = {
    "stay": (0, 0),
    "x": (1, 0),
    "2x": (2, 0),
    "y": (0, 1),
    "2y": (0, 2),
    "-y": (0, -1),
    "-2y": (0, -2),
    "-x": (-1, 0),
}
AVERAGE = {  # on an occupied and on a clear intersection
    "O": {"stay": 0.8, "x": 0.1, "y": 0.05, "-y": 0.05},
    "C": {"x": 0.4, "2x": 0.1, "y": 0.2, "2y": 0.05, "-y": 0.2, "-2y": 0.05},
}
PURSUER = {"O": ["stay"], "C": ["stay", "x", "y", "-y", "-x"]}
FLAGS = list(product("OC", repeat=2))  # the evader's intersection, then the pursuer's


def pursuit_model(distance: int, can_stop: bool) -> tuple[MarkovGame, Floats]:
    """The rules and the average policy. A state is (evader - pursuer, both intersections)."""
    places = 2 * distance * (distance - 1)
    require_room(
        Place("example:pursuit"), 4 * places + 2, (60 + 20 * can_stop) * places, 4 * places
    )
    reach = distance + 2  # the farthest that one step can lead
    x, y = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    apart = abs(x) + abs(y)
    inside = (apart > 0) & (apart < distance)
    x, y = x[inside], y[inside]
    draw = np.where(apart == 0, places, places + 1).astype(np.int32)  # captured, or escaped
    draw[inside] = np.arange(places)
    words = [*MOVES, "stop"]
    actions = [list(AVERAGE[own]) for own, _ in FLAGS]
    replies = [PURSUER[other] + ["stop"] * can_stop for _, other in FLAGS]

    def outcome(action: str, reply: str) -> Ints:
        if reply == "stop":
            return np.full(places, places + 1, np.int32)
        dx, dy = np.subtract(MOVES[action], MOVES[reply])
        return np.asarray(draw[x + dx + reach, y + dy + reach])

    def side(role: str, options: list[list[str]]) -> ActionSets:
        sizes = np.append(np.tile([len(names) for names in options], places), [0, 0])
        items = np.tile([words.index(name) for names in options for name in names], places)
        return ActionSets(role, Ragged(offsets(sizes), items), words)

    cells = [
        outcome(action, reply)
        for own, other in zip(actions, replies, strict=True)
        for reply, action in product(other, own)
    ]
    count = 4 * places + 2
    sizes = np.append(np.full(places, 4), [1, 1])
    draws = sparse.csr_array((np.repeat(1 / sizes, sizes), np.arange(count), offsets(sizes)))
    spots = zip(x.tolist(), y.tolist(), strict=True)
    states = [f"({i},{j},{own},{other})" for i, j in spots for own, other in FLAGS]
    model = MarkovGame(
        states=[*states, "captured", "escaped"],
        initial=4 * int(draw[reach + 1, reach]),
        winning=np.arange(count) == count - 1,
        player=side("player", actions),
        opponent=side("opponent", replies),
        cell_draw=np.stack(cells, axis=1).ravel(),
        draws=draws,
    )
    return model, np.tile([p for own, _ in FLAGS for p in AVERAGE[own].values()], places)
