"""Observer games from Python: from rows, from functions, or from arrays."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from feint.solver.core.fields import to_count
from feint.solver.core.places import Place
from feint.solver.files.naming import Namer, read_labels, table_of
from feint.solver.observer.tabular import MOST_ROWS, TabularGame


def observer_game(*, name: str = "observer", **keys: Any) -> TabularGame:
    """A game from the keys of a `kind: observer` file. Rows may also be data frames."""
    return TabularGame({"kind": "observer", **keys}, Place(name), name)


def observer_game_from_functions(
    *,
    horizon: int,
    prior: Mapping[Any, float],
    moves: Callable[[int, Any], Iterable[Hashable]],
    shows: Callable[[int, Any, Any], Hashable],
    transition: Callable[[int, Any, Any], Mapping[Any, float] | Hashable],
    guesses: Callable[[int], Iterable[Hashable]] | Iterable[Hashable],
    payoff: Callable[[int, Any, Any], float],
    reward: Callable[[int, Any, Any], float] = lambda stage, state, move: 0.0,
    name: str = "observer",
) -> TabularGame:
    """A game explored from its prior. Each value is named by its `str`.

    The functions are `moves(t, state)`, `shows(t, state, move)`, `reward(t, state, move)`,
    `payoff(t, state, guess)`, and `transition(t, state, move)`, which returns the next state or
    `{next state: probability}`. `guesses` is a collection, or a function of the stage.
    """
    place = Place(name)
    try:
        horizon = to_count(horizon)
    except ValueError as error:
        raise (place / "horizon").error(f"{horizon!r} is not valid; {error}") from None
    name_state, name_move, name_sight, name_guess = (
        Namer(kind, place) for kind in ("state", "move", "observation", "guess")
    )
    fixed = [] if callable(guesses) else list(guesses)
    move_rows: list[tuple[Any, ...]] = []
    payoff_rows: list[tuple[Any, ...]] = []
    states = [state for state, p in prior.items() if p]
    start = {name_state(state): prior[state] for state in states}
    for t in range(horizon + 1):
        ahead: dict[Hashable, None] = {}
        options = [(g, name_guess(g)) for g in (guesses(t) if callable(guesses) else fixed)]
        for state in states:
            here = name_state(state)
            payoff_rows += [(t, here, word, payoff(t, state, g)) for g, word in options]
            for move in moves(t, state):
                seen = name_sight(shows(t, state, move))
                row = t, here, name_move(move), seen, reward(t, state, move)
                if t == horizon:
                    move_rows.append((*row, None, 1.0))
                    continue
                result = transition(t, state, move)
                odds = result.items() if isinstance(result, Mapping) else [(result, 1.0)]
                if not odds:
                    raise place.error(f"transition({t}, {state!r}, {move!r}) gives no next state")
                move_rows += [(*row, name_state(to), p) for to, p in odds]
                ahead.update((to, None) for to, p in odds if p)
            if len(move_rows) + len(payoff_rows) > MOST_ROWS:
                raise place.error(
                    f"by stage {t} the functions give more than {MOST_ROWS:,} rows; use fewer "
                    "states, or build the game from arrays"
                )
        states = list(ahead)
    return observer_game(
        name=name,
        exact_names=True,
        horizon=horizon,
        prior=start,
        moves=table_of(move_rows, "stage", "from", "move", "shows", "reward", "to", "p"),
        payoffs=table_of(payoff_rows, "stage", "state", "guess", "value"),
    )


def observer_game_from_arrays(
    *,
    horizon: int,
    prior: ArrayLike,
    transition: ArrayLike,
    shows: ArrayLike,
    payoff: ArrayLike,
    reward: ArrayLike | None = None,
    labels: Mapping[str, Sequence[Any]] | None = None,
    name: str = "observer",
) -> TabularGame:
    """A game whose stages are all alike, from arrays.

    The shapes are prior[state], transition[state, move, next state], shows[state, move] (whole
    numbers), reward[state, move] and payoff[state, guess]. A move whose row of `transition` is all
    zero is not available. `labels` may name the `states`, `moves`, `observations` and `guesses`.
    """
    place = Place(name)

    def array(key: str, value: ArrayLike, *shape: int | None) -> NDArray[Any]:
        try:
            found = np.asarray(value, np.float64)
        except (TypeError, ValueError):
            raise (place / key).error("is not an array of numbers") from None
        sizes = zip(found.shape, shape, strict=False)
        if found.ndim != len(shape) or any(want not in (None, size) for size, want in sizes):
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise (place / key).error(f"has the shape {found.shape}; it needs ({wanted})")
        return found

    start = array("prior", prior, None)
    odds = array("transition", transition, len(start), None, len(start))
    seen = array("shows", shows, *odds.shape[:2])
    earned = np.zeros(seen.shape) if reward is None else array("reward", reward, *seen.shape)
    values = array("payoff", payoff, len(start), None)
    if not ((seen >= 0) & (seen < MOST_ROWS) & (seen == np.round(seen))).all():
        raise (place / "shows").error("give each observation's index, a whole number from 0")
    sizes = {
        "states": len(start),
        "moves": odds.shape[1],
        "observations": int(seen.max(initial=0)) + 1,
        "guesses": values.shape[1],
    }
    words = read_labels(labels, sizes, place / "labels", open_ended=["observations"])
    states = words["states"]
    state, move, to = np.nonzero(odds)
    row, guess = np.indices(values.shape).reshape(2, -1)
    moves = {
        "from": states.take(state),
        "move": words["moves"].take(move),
        "shows": words["observations"].take(seen[state, move].astype(int)),
        "to": states.take(to),
        "p": odds[state, move, to],
        "reward": earned[state, move],
    }
    payoffs = {"state": states.take(row), "guess": words["guesses"].take(guess)}
    return observer_game(
        name=name,
        exact_names=True,
        horizon=horizon,
        prior={states[s].as_py(): start[s] for s in np.flatnonzero(start)},
        moves=pa.table(moves),
        payoffs=pa.table(payoffs | {"value": values.ravel()}),
    )
