"""Recorded runs: tables of `run, step, state, player, opponent`, checked against the game."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field

from feint.solver.concealment.game.estimate import Dropped
from feint.solver.concealment.game.impossible import Fault, LogError, impossible_steps, refusal
from feint.solver.concealment.game.model import MarkovGame
from feint.solver.concealment.game.steps import Steps, untie, with_exits
from feint.solver.concealment.game.stops import Stops
from feint.solver.concealment.game.tables import find_options, find_states, unknown_state
from feint.solver.core.arrays import Flags, Ints
from feint.solver.core.errors import InputError, TooLargeError, listing, suggest
from feint.solver.core.fields import Name, Schema
from feint.solver.core.places import FlagPlace, Place
from feint.solver.files.rows import Headers, Rows, read_rows
from feint.solver.files.times import Times, read_times

_REQUIRED, _OPTIONAL = ("run", "step", "state", "player"), ("opponent",)
_BLANKS = {"-", "NULL", "null", r"\N"}  # what servers and databases write for no value
_MOST_SUGGESTED = 100  # unknown states for which a similar name is sought, which is slow


def _to_columns(given: Any) -> Any:
    """A mapping, or the text `run=session,step=time`."""
    if isinstance(given, str):
        pairs = [item.split("=", 1) for item in given.split(",")]
        if any(len(pair) < 2 for pair in pairs):
            raise ValueError("write pairs such as run=session,step=time")
        if len(given := {key.strip(): name for key, name in pairs}) < len(pairs):
            raise ValueError("it has a key twice; keep one")
    for key in given if isinstance(given, Mapping) else ():
        if key not in (known := (*_REQUIRED, *_OPTIONAL)):
            raise ValueError(
                f"{key!r} is none of feint's columns, which go first, as in run=session; "
                f"{suggest(str(key), known)}"
            )
    return given


class LogFormat(Schema):
    """How to read a log, in a game file or in a study."""

    columns: Annotated[dict[str, Name], BeforeValidator(_to_columns)] = Field(
        {}, description="The log's own names for run, step, state, player and opponent."
    )
    time_format: str | None = Field(None, description="Of timestamps, such as %d/%m/%Y %H:%M.")
    drop_impossible: bool = Field(False, description="Leave out runs with an impossible step.")
    abandoned: Name | None = Field(
        None, description="The player's action where a run just stops, such as leave."
    )

    def require_log(self, log: Any, place: Place) -> None:
        for key in LogFormat.model_fields:
            if log is None and getattr(self, key):
                raise (place / key).error("it applies to a log, and none is given; give one")


@dataclass(frozen=True, eq=False)
class Log:
    """The rows in order of run and step. An action or a reply is -1 where the log has none."""

    rows: Rows
    names: list[str]  # of the runs
    run: Ints
    state: Ints
    action: Ints
    reply: Ints
    weight: Ints  # how many players a row stands for
    finished: Flags  # [run]: it starts at the initial state, and its last step ends the game
    stopped: int  # how many runs stop before the game ends
    left: int  # how many others just stopped, and were given an action for leaving
    dropped: Dropped | None
    faults: list[Fault]  # of the runs that were dropped

    @cached_property
    def impossible_steps(self) -> pa.Table:
        return impossible_steps(self.faults)


def read_log(
    source: Any, form: LogFormat, place: Place, model: MarkovGame, cut_off: bool = True
) -> Log:
    """A run's last row may give only its state. The opponent's action may be left out.

    `place` is that of the key `log` and those of `form`. With `cut_off`, a run that just stops
    is only read as leaving if `abandoned` says so.
    """
    if form.abandoned is not None and form.abandoned not in model.player.names:
        raise (place / "abandoned").error(
            f"the player has no action {form.abandoned!r}; "
            f"{suggest(form.abandoned, model.player.names)}"
        )
    flags = isinstance(place, FlagPlace)
    headers = Headers(form.columns, "--columns {}=NAME" if flags else "`columns: {{{}: NAME}}`")
    index: dict[str, int] = {}
    try:
        rows = read_rows(source, place / "log", _REQUIRED, _OPTIONAL, headers=headers)
        if not rows.count:
            raise (place / "log").error("the log has no rows; give at least one step")
        marks = _BLANKS.difference(model.index, model.player.names, model.opponent.names)
        rows, how = rows.blanking(marks), "--time-format" if flags else "`time_format`"
        times = read_times(rows, "step", form.time_format, how)
        run = rows.names("run", index, required=False)
        steps, faults = _cells(rows, model)
    except TooLargeError:
        raise
    except InputError as error:
        raise LogError.of(f"{place / 'log'}: the log cannot be read.", *error.args) from None
    run[run < 0] = len(index) + np.arange((run < 0).sum())  # a row with no run stands alone
    sound = ~np.any([fault.wrong for fault in faults], axis=0)

    order = _in_order(run, times)
    tied = np.append(False, (np.diff(run[order]) == 0) & (np.diff(times.order[order]) == 0))
    if counted := not times.clock and form.columns.get("step", "step").casefold() == "step":
        twice = np.zeros(rows.count, bool)
        twice[order] = tied & ~rows.blank("step")[order]
        faults.append(Fault(rows, twice, (), lambda _: "its run has this step twice; keep one"))
        sound &= ~twice
    ahead, linked = _links(order, run, sound)
    broken = linked & ~steps.lead_to(steps.state[ahead])
    if not counted and broken.any() and tied.any():
        mendable = np.bincount(run, broken).astype(bool) & ~np.bincount(run, ~sound).astype(bool)
        order = untie(steps, order, run[order], tied, mendable)
        ahead, linked = _links(order, run, sound)
        broken = linked & ~steps.lead_to(steps.state[ahead])
    faults += _link_faults(rows, steps, steps.state[ahead], broken)

    wrong = ~sound | broken
    spoilt, dropped = np.bincount(run, wrong) > 0, None
    if wrong.any():
        dropped = Dropped(int(spoilt.sum()), len(spoilt), int(wrong.sum()))
        if not form.drop_impossible or spoilt.all():
            raise refusal(faults, dropped, place)
    order = order[~spoilt[run[order]]]
    source_row, weight = np.arange(rows.count), np.ones(rows.count, np.int64)  # of each step
    stops = Stops(steps, order, run[order], times, form.abandoned)
    exits = stops.exits_taken(place, cut_off)
    if (left := exits >= 0).any():
        steps, order, source_row = with_exits(steps, order, stops.last[left], exits[left])
        weight = np.append(weight, stops.weights(exits[left]))
    rows, run = rows.take(source_row[order]), run[source_row[order]]
    last = np.append(np.diff(run) != 0, True)
    first, names, ends = np.roll(last, 1), list(index), steps.ends[order[last]]
    state, action, reply = steps.state[order], steps.action[order], steps.reply[order]
    finished, stopped = ends & (state[first] == model.initial), int((~left).sum())
    kept, numbers = [names[number] for number in run[first].tolist()], np.cumsum(first) - 1
    return Log(
        rows,
        kept,
        numbers,
        state,
        action,
        reply,
        weight[order],
        finished,
        stopped,
        int(left.sum()),
        dropped,
        faults,
    )


def _cells(rows: Rows, model: MarkovGame) -> tuple[Steps, list[Fault]]:
    """Each row's state and actions, and what is wrong with rows taken by themselves."""
    found = find_states(rows, "state", model, required=False)
    state, blank = np.maximum(found, 0), rows.blank("state")
    faults = [
        Fault(rows, rows.blank(key), (), lambda _, key=key: f"{key!r} is missing; add it")  # type: ignore[misc]
        for key in ("run", "step", "state")
    ]
    asked = itertools.count()

    def unknown(row: int) -> str:
        name = rows.name("state", row)
        if next(asked) < _MOST_SUGGESTED:
            return unknown_state(name, model.index)
        return f"no transition names the state {name!r}"

    faults.append(Fault(rows, (found < 0) & ~blank, (rows.codes("state"),), unknown))
    options = []
    for side in (model.player, model.opponent):
        option, absent = find_options(rows, side.role, side, state)
        options.append(option)

        def lacks(row: int, side: Any = side) -> str:
            return str(side.lacks(state[row], model.states[state[row]], rows.name(side.role, row)))

        # Where the rules name no reply, they hold for whichever the log records.
        wrong = absent & (found >= 0) & ~model.over[state] & (side.total(side.named) > 0)[state]
        faults.append(Fault(rows, wrong, (state, rows.codes(side.role)), lacks))
    return Steps(model, state, *options), faults


def _in_order(run: Ints, times: Times) -> Ints:
    """The rows by run and step. Runs go by their first timestamp, or else as they first appear.

    Rows of one time keep their order in the file, or reverse it if the file has the newest first.
    """
    rows = np.argsort(run, kind="stable")
    if np.sign(np.diff(times.order[rows]))[np.diff(run[rows]) == 0].sum() < 0:
        rows = rows[::-1]
    rows = rows[np.argsort(times.order[rows], kind="stable")]
    rank = run[rows]
    if times.clock:
        rank = np.unique(rank, return_index=True)[1][rank]
    return rows[np.argsort(rank, kind="stable")]


def _links(order: Ints, run: Ints, sound: Flags) -> tuple[Ints, Flags]:
    """Each row's next row, and whether that is of its run and both can be judged."""
    ahead = np.empty_like(order)
    ahead[order] = np.append(order[1:], order[-1])
    return ahead, (run == run[ahead]) & (ahead != np.arange(len(run))) & sound & sound[ahead]


def _link_faults(rows: Rows, steps: Steps, ahead: Ints, broken: Flags) -> list[Fault]:
    model, state, action = steps.model, steps.state, steps.action

    def problem(row: int) -> str:
        here, there = model.states[state[row]], model.states[ahead[row]]
        if model.over[state[row]]:
            return f"the game is over at {here!r}, but the run goes on to {there!r}; split the run"
        if action[row] < 0:
            return "'player' is missing, but the run goes on; add it"
        contested = steps.reply[row] >= 0 and model.contested[action[row]]
        against = f" against {model.opponent.name(steps.reply[row])!r}" if contested else ""
        leads = listing(model.states[s] for s in sorted(steps.next_states(steps.kind[row])))
        return (
            f"{model.player.name(action[row])!r}{against} cannot lead from {here!r} to {there!r}, "
            f"the run's next state; it can lead to {leads}"
        )

    return [Fault(rows, broken, (steps.kind, ahead), problem)]
