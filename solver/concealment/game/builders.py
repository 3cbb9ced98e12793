"""Concealment games from Python: from rows, from functions, or from arrays."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy import sparse

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.schema import read_game
from feint.solver.core.arrays import Ints
from feint.solver.core.errors import listing
from feint.solver.core.places import Place
from feint.solver.files.naming import Namer, read_labels, table_of


def concealment_game(*, name: str = "concealment", **keys: Any) -> ConcealmentGame:
    """A game from the keys of a `kind: concealment` file. Rows may also be data frames."""
    return read_game({"kind": "concealment", **keys}, Place(name), name)


def concealment_game_from_functions(
    *,
    initial: Hashable,
    winning: Callable[[Any], bool] | Collection[Hashable],
    average: Callable[[Any], Mapping[Any, float] | None],
    opponent_actions: Callable[[Any], Iterable[Hashable]],
    transition: Callable[[Any, Any, Any], Mapping[Any, float] | Hashable],
    alpha: float | None = None,
    max_states: int = 1_000_000,
    name: str = "concealment",
) -> ConcealmentGame:
    """A game explored from its initial state. Each value is named by its `str`.

    `average(state)` gives `{action: probability}` over all the player's actions, and nothing where
    the game is lost. `transition(state, action, reply)` gives the next state or `{next state:
    probability}`; the reply is None where `opponent_actions(state)` is empty.
    """
    place, goals = Place(name), [] if callable(winning) else _several(winning)
    wins = winning if callable(winning) else set(goals).__contains__
    name_state, name_action, name_reply = (Namer(k, place) for k in ("state", "action", "reply"))
    queue = name_state.values  # which grows as states are named
    rows: list[tuple[str, str, str | None, str, Any]] = []
    policy, won, start = {}, [], name_state(initial)
    for state in queue:
        if len(queue) > max_states:
            raise place.error(
                f"more than {max_states:,} states can be reached; bound them, or raise max_states"
            )
        here = name_state(state)
        if wins(state):
            won.append(here)
            continue
        if not isinstance(odds := average(state), Mapping | None):
            raise place.error(
                f"average({state!r}) gives {odds!r}; return {{action: probability}}, or None "
                "where the game is lost"
            )
        if not odds:
            continue
        policy[here] = {name_action(action): p for action, p in odds.items()}
        for reply in _several(opponent_actions(state)) or [None]:
            other = None if reply is None else name_reply(reply)
            for action in odds:
                result = transition(state, action, reply)
                if result is None or (isinstance(result, Mapping) and not any(result.values())):
                    raise place.error(
                        f"transition({state!r}, {action!r}, {reply!r}) gives no next state; return "
                        "one, or {state: probability}"
                    )
                outcomes = result.items() if isinstance(result, Mapping) else [(result, 1.0)]
                own = name_action(action)
                rows += ((here, own, other, name_state(to), p) for to, p in outcomes if p != 0)
    if not rows:
        raise place.error(f"the game is over at the initial state {initial!r}; start at another")
    if goals and not won:
        raise (place / "winning").error(
            f"none of {listing(map(repr, goals))} can be reached; list states that `transition` "
            f"gives, such as {listing(map(repr, queue[::-1]))}"
        )
    table = table_of(rows, "from", "player", "opponent", "to", "p")
    return concealment_game(
        name=name,
        exact_names=True,
        initial=start,
        winning=won,
        average=policy,
        transitions=table,
        alpha=alpha,
    )


def _several(given: Any) -> list[Any]:
    """A lone name stands for itself, as it does in a file, and not for its letters."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def concealment_game_from_arrays(
    *,
    transition: Any,
    average: ArrayLike,
    initial: int,
    winning: ArrayLike,
    alpha: float | None = None,
    labels: Mapping[str, Sequence[Any]] | None = None,
    name: str = "concealment",
) -> ConcealmentGame:
    """A game from transition[state, action, reply, next state] and average[state, action].

    `transition` is dense, or a SciPy sparse array of that shape or of the shape (states * actions
    * replies, states). An action or a reply with only zeros at a state is not available there.
    `initial` is an index, and `winning` indices or a mask. `labels` may name the `states`, and the
    actions of the `player` and the `opponent`.
    """
    place = Place(name)
    try:
        odds = np.asarray(average, np.float64)
        moves = sparse.coo_array(
            transition if sparse.issparse(transition) else np.asarray(transition)
        )
        count, actions = odds.shape
        if moves.shape[-1] != count or (moves.ndim != 2 and moves.shape[:-2] != odds.shape):
            raise ValueError(f"their shapes are {moves.shape} and {odds.shape}")
        moves = moves.astype(np.float64).reshape((count, actions, -1, count))
    except (TypeError, ValueError) as error:
        raise place.error(
            f"the arrays do not fit ({error}); give numbers as transition[state, action, reply, "
            "next state] and average[state, action]"
        ) from None
    moves.eliminate_zeros()
    sizes = {"states": count, "player": actions, "opponent": moves.shape[2]}
    words = read_labels(labels, sizes, place / "labels")

    def column(key: str, indices: Ints) -> pa.Array:
        return pa.DictionaryArray.from_arrays(indices, words[key])

    def states(key: str, value: ArrayLike) -> list[str]:
        given = np.atleast_1d(sorted(value) if isinstance(value, set) else value)
        if given.dtype == bool and given.shape == (count,):
            given = np.flatnonzero(given)
        if given.dtype.kind not in "iu" or ((given < 0) | (given >= count)).any():
            raise (place / key).error(f"{value!r} is not valid; give indices below {count}")
        if key == "initial" and given.size != 1:
            raise (place / key).error(f"{value!r} is not one state; give its index")
        if len(np.unique(given)) < given.size:
            raise (place / key).error(
                f"{value!r} repeats an index; give each once, or a mask of booleans"
            )
        return list(words["states"].take(given.ravel()).to_pylist())

    state, action, reply, to = moves.coords
    transitions = {
        "from": column("states", state),
        "player": column("player", action),
        "opponent": column("opponent", reply),
        "to": column("states", to),
        "p": moves.data,
    }
    at, act = np.nonzero((odds != 0) & np.isin(np.arange(count), state)[:, None])
    policy = {"state": column("states", at), "action": column("player", act), "p": odds[at, act]}
    return concealment_game(
        name=name,
        exact_names=True,
        initial=states("initial", initial)[0],
        winning=states("winning", winning),
        average=pa.table(policy),
        transitions=pa.table(transitions),
        alpha=alpha,
    )
