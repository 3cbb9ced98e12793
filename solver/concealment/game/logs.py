"""Recorded runs: tables of `run, step, state, player, opponent`, checked against the game."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feint.solver.concealment.game.model import MarkovGame
from feint.solver.concealment.game.tables import read_options, read_states
from feint.solver.core.arrays import Flags, Ints
from feint.solver.core.errors import listing
from feint.solver.core.places import Place
from feint.solver.files.rows import Rows, read_rows


@dataclass(frozen=True, eq=False)
class Log:
    """The rows in order of run and step. An action or a reply is -1 where the log has none."""

    rows: Rows
    names: list[str]  # of the runs
    run: Ints
    state: Ints
    action: Ints
    reply: Ints
    finished: Flags  # [run]: it starts at the initial state, and its last step ends the game


def read_log(source: Any, place: Place, model: MarkovGame) -> Log:
    """A run's last row may give only its state. The opponent's action may be left out."""
    given = read_rows(source, place, ("run", "step", "state", "player"), ["opponent"])
    if not given.count:
        raise place.error("the log has no rows; give at least one step")
    names: dict[str, int] = {}
    run, step = given.names("run", names), given.numbers("step")
    order = np.lexsort((step, run))
    rows, run, step = given.take(order), run[order], step[order]
    last = np.append(run[1:] != run[:-1], True)
    first = np.roll(last, 1)
    rows.refuse(~first & (step == np.roll(step, 1)), "its run has this step twice; keep one")
    state = read_states(rows, "state", model)
    over, ahead = model.over[state], np.roll(state, -1)
    action = read_options(rows, "player", model, model.player, state, over)
    reply = read_options(rows, "opponent", model, model.opponent, state, over)
    rows.refuse(~last & ~over & (action < 0), "'player' is missing, but the run goes on; add it")
    only = (action >= 0) & (model.opponent.sizes[state] == 1)
    reply = np.where(only, model.opponent.start[state], np.where(action < 0, -1, reply))
    steps, draws = _possible_draws(model, state, action, reply)
    possible = over & (ahead == state)
    if len(steps):
        possible[steps[model.draws[draws, ahead[steps]] > 0]] = True

    def impossible(row: int) -> str:
        here, there = model.states[state[row]], model.states[ahead[row]]
        if over[row]:
            return f"the game is over at {here!r}, but the run goes on to {there!r}; split the run"
        leads = np.unique(model.draws[draws[steps == row]].indices)
        return (
            f"these actions cannot lead from {here!r} to {there!r}, the run's next state; they "
            f"lead to {listing(model.states[s] for s in leads)}. Correct the log or the game"
        )

    rows.refuse(~last & ~possible, impossible)
    goes_on = np.bincount(steps, (model.draws @ (~model.over * 1.0))[draws], rows.count) > 0
    ended = over | ((action >= 0) & ~goes_on)
    finished = ended[last] & (state[first] == model.initial)
    return Log(rows, list(names), run, state, action, reply, finished)


def _possible_draws(model: MarkovGame, state: Ints, action: Ints, reply: Ints) -> tuple[Ints, Ints]:
    """Pairs of a row and a draw that it may have led to: one for each reply if it names none."""
    blank, told = np.flatnonzero((action >= 0) & (reply < 0)), np.flatnonzero(reply >= 0)
    replies, which = model.opponent.options.positions(state[blank])
    steps = np.append(told, blank[which])
    return steps, model.cell_draw[model.cell(action[steps], np.append(reply[told], replies))]
