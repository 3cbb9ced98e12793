"""Reading users' rows against a model: states, actions, and distributions over them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from feint.solver.concealment.game.estimate import counts_by_run
from feint.solver.concealment.game.model import ActionSets, MarkovGame
from feint.solver.core.arrays import Flags, Floats, Ints
from feint.solver.core.errors import suggest
from feint.solver.core.fields import Count, Name, Probability, show, sums_to_one, to_name
from feint.solver.core.places import Place
from feint.solver.files.rows import Row, Rows


class GivenPolicy(NamedTuple):
    policy: Floats  # uniform where it has no rows
    missing: Flags  # the states with a choice, and no rows
    listed: Flags  # the states with rows


class PolicyRow(Row):
    state: Name
    action: Name
    p: Probability | None = None


class CountRow(Row):
    state: Name
    action: Name
    count: Count
    run: Name | None = None


def unknown_state(name: str, states: Mapping[str, int]) -> str:
    return f"no transition names the state {name!r}; {suggest(name, states)}"


def find_states(rows: Rows, key: str, model: MarkovGame, required: bool = True) -> Ints:
    """Each row's state; -1 where it is blank or unknown."""
    for tidy in (str, to_name):  # tidying is slow, and most names need none
        codes, names = rows.parse(key, tidy, required)
        found = np.fromiter(map(model.index.get, names, repeat(-1)), np.int64, len(names))
        if (found >= 0).all():
            break
    return np.append(found, -1)[codes]


def read_states(rows: Rows, key: str, model: MarkovGame) -> Ints:
    state = find_states(rows, key, model)
    rows.refuse(state < 0, lambda row: unknown_state(rows.name(key, row), model.index))
    return state


def find_options(rows: Rows, key: str, side: ActionSets, state: Ints) -> tuple[Ints, Flags]:
    """Each row's option at its state or -1, and the rows that name one that is not there."""
    word = rows.names(key, {name: word for word, name in enumerate(side.names)}, required=False)
    option = side.options.find(state, word)
    return option, (option < 0) & (word >= 0)


def read_actions(rows: Rows, model: MarkovGame, side: ActionSets, state: Ints, idle: Flags) -> Ints:
    """Each row's `action` at its state; -1 where it is unknown in a row that is `idle`."""
    rows.parse("action")
    option, unknown = find_options(rows, "action", side, state)
    rows.refuse(
        unknown & ~idle,
        lambda row: side.lacks(state[row], model.states[state[row]], rows.name("action", row)),
    )
    return option


def rescaled(p: Floats, group: Ints, rows: Rows, what: str, hint: str = "") -> Floats:
    """The rows' probabilities, once each group's sum to 1. Rescaling twice changes nothing."""
    total = np.bincount(group, p)
    rows.refuse(
        ~sums_to_one(total)[group],
        lambda row: (
            f"the probabilities of {what} sum to {total[group[row]]:.7g}; make that 1{hint}"
        ),
    )
    exact = abs(total - 1) <= 2.0**-52 * np.bincount(group)
    return np.asarray(p / np.where(exact, 1, total)[group])


def read_policy(source: Any, place: Place, model: MarkovGame, side: ActionSets) -> GivenPolicy:
    """A policy from rows of `state, action, p` or from `{state: {action: p}}`."""
    read = _nested_rows if isinstance(source, Mapping) else PolicyRow.read_all
    rows = read(source, place).quoting("state", "action")
    state, p = read_states(rows, "state", model), rows.probabilities("p", 1.0)
    option = read_actions(rows, model, side, state, (p == 0) | model.winning[state])
    known = option >= 0
    twice = known & (np.bincount(option + 1)[option + 1] > 1)
    rows.refuse(twice, "this action has two rows; keep one")
    p = rescaled(p, state, rows, "this state's actions")
    given = np.bincount(state[known], minlength=len(model.states)) > 0
    policy = np.where(given[side.state], 0.0, side.evenly())
    policy[option[known]] = p[known]
    return GivenPolicy(policy, ~given & (side.sizes > 1), given)


def read_counts(source: Any, place: Place, model: MarkovGame) -> sparse.csr_array:
    """How often each run took each of the player's actions. Rows with no `run` are one run."""
    rows = CountRow.read_all(source, place).quoting("state", "action")
    state = read_states(rows, "state", model)
    action = read_actions(rows, model, model.player, state, np.zeros(len(state), bool))
    run = rows.names("run", {}, required=False)
    return counts_by_run(run, action, rows.counts("count", 0), model.player)


def _nested_rows(source: Mapping[Any, Any], place: Place) -> Rows:
    rows = []
    for state, odds in source.items():
        if not (isinstance(odds, Mapping) and odds):
            raise (place / str(state)).error(f"{show(odds)} is not valid; write {{action: p, ...}}")
        rows += [
            {"state": state, "action": a, "p": "" if p is None else p} for a, p in odds.items()
        ]
    found = PolicyRow.read_all(rows, place)
    return replace(found, place=lambda row: place / str(rows[row]["state"]))
