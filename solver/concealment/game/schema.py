"""`kind: concealment` documents, checked and turned into a game."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field
from scipy import sparse

from feint.solver.concealment.game.estimate import Dropped, Estimate, counts_by_run
from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.logs import LogFormat, read_log
from feint.solver.concealment.game.model import UNNAMED, ActionSets, MarkovGame
from feint.solver.concealment.game.sizing import require_room
from feint.solver.concealment.game.tables import (
    CountRow,
    PolicyRow,
    read_counts,
    read_policy,
    rescaled,
    unknown_state,
)
from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, offsets, renumber
from feint.solver.core.fields import (
    Count,
    GameFile,
    Name,
    Names,
    Number,
    Probability,
    Schema,
    to_title,
    written_as,
)
from feint.solver.core.places import Place
from feint.solver.files.rows import Row
from feint.solver.files.twins import OUTSIDE, refuse_twins, with_outside


class TransitionRow(Row):
    state: Name = Field(alias="from")
    player: Name
    opponent: Name | None = None
    to: Name | None = None
    p: Probability | None = None
    draw: Name | None = None


class DrawRow(Row):
    draw: Name
    to: Name
    p: Probability | None = None


def _enough(resamples: int) -> int:
    if not (resamples == 0 or 39 <= resamples <= 100_000):
        raise ValueError("give from 39 to 100,000 for a 95% interval, or 0 for none")
    return resamples


class Estimation(Schema):
    smoothing: Annotated[Number, Field(ge=0)] = 0.5
    resamples: Annotated[Count, AfterValidator(_enough)] | None = Field(
        None, description="For the bootstrap. Default: 199, or fewer in a large game."
    )


class LoggedAverage(Estimation, LogFormat):
    log: Annotated[Any, written_as(str | list[Any])]
    cut_off: bool = Field(False, description="Runs that just stop were cut off, and did not leave.")


class DroppedRuns(Schema):
    runs: Count
    of: Count
    steps: Count


class Estimated(Estimation):
    dropped: DroppedRuns | None = None
    stopped: Count = 0
    left: Count = 0


class ConcealmentFile(GameFile):
    kind: Literal["concealment"]
    initial: Name = Field(description="The first state.")
    winning: Names = Field(description="The player's winning states.")
    average: Annotated[
        Any, written_as(LoggedAverage | dict[Name, dict[Name, Probability]] | PolicyRow.table())
    ] = Field(description="The average player: {state: {action: p}}, a table, or {log: FILE}.")
    transitions: Annotated[Any, written_as(TransitionRow.table())] = Field(
        description="The rules, or the path of a table of them."
    )
    draws: Annotated[Any, written_as(DrawRow.table())] = Field(
        [], description="Distributions that transitions name in place of to."
    )
    seen: Annotated[Any, written_as(CountRow.table())] = Field(
        None, description="How often average players took each action. A log fills it in."
    )
    estimated: Estimated | None = Field(
        None, description="How `average` was estimated from `seen`. A log fills it in."
    )
    alpha: Annotated[Number, Field(ge=0, le=1e12)] | None = Field(
        None, description="The cost of losing, in nats. Default: the player must win."
    )


def read_game(data: dict[str, Any], place: Place, name: str) -> ConcealmentGame:
    spec, name = ConcealmentFile.read(_with_dotted_keys(data, place), place), to_title(name)
    model, estimate = _read_model(spec, place), None
    counts = None if spec.seen is None else read_counts(spec.seen, place / "seen", model)
    if _is_logged(spec.average):
        if counts is not None or spec.estimated is not None:
            raise (place / "average").error(
                "its log gives what 'seen' and 'estimated' would; keep the log or those"
            )
        estimate = _estimate(spec.average, place / "average", model)
        average, counts = estimate.average(model.player), estimate.counts
    else:
        average, missing, _ = read_policy(spec.average, place / "average", model, model.player)
        if missing.any():
            raise (place / "average").error(
                f"it says nothing of {model.named(missing)}, where the player has a choice; add "
                "{action: p, ...} for each"
            )
    if stated := spec.estimated:
        dropped = Dropped(**stated.dropped.model_dump()) if stated.dropped else None
        if counts is not None:
            estimate = Estimate(
                counts, stated.smoothing, stated.resamples, dropped, stated.stopped, stated.left
            )
        if not (estimate and np.allclose(estimate.average(model.player), average, 1e-9, 0)):
            raise (place / "estimated").error("'average' does not follow from 'seen'; remove it")
    seen = None if counts is None else counts.sum(axis=0)
    return ConcealmentGame(name, model, average, spec.alpha, seen=seen, estimate=estimate)


def _is_logged(average: Any) -> bool:
    return isinstance(average, Mapping) and any(
        key in average and not isinstance(average[key], Mapping) for key in ("log", "smoothing")
    )


def _with_dotted_keys(data: dict[str, Any], place: Place) -> dict[str, Any]:
    """`--set average.smoothing=1` replaces one key of an average player that has a log."""
    dotted = {key: value for key, value in data.items() if str(key).startswith("average.")}
    if not dotted:
        return data
    if not _is_logged(average := data.get("average", {})):
        raise (place / next(iter(dotted))).error("the average player has no log; leave it out")
    inner = {key.removeprefix("average."): value for key, value in dotted.items()}
    return {key: data[key] for key in data if key not in dotted} | {"average": average | inner}


def _estimate(source: Any, place: Place, model: MarkovGame) -> Estimate:
    spec, side = LoggedAverage.read(source, place), model.player
    log = read_log(spec.log, spec, place, model, spec.cut_off)
    acted = np.flatnonzero(log.action >= 0)
    counts = counts_by_run(log.run[acted], log.action[acted], log.weight[acted], side)
    estimate = Estimate(counts, spec.smoothing, spec.resamples, log.dropped, log.stopped, log.left)
    if not spec.smoothing and (unseen := (side.total(estimate.seen) == 0) & (side.sizes > 1)).any():
        raise (place / "smoothing").error(
            f"the log has no step at {model.named(unseen)}, so 0 leaves the average policy "
            "undefined there; use a positive smoothing, such as 0.5"
        )
    return estimate


def _read_model(spec: ConcealmentFile, place: Place) -> MarkovGame:
    rows = TransitionRow.read_all(spec.transitions, place / "transitions")
    if not rows.count:
        raise (place / "transitions").error("there are none; add rows of {from, player, to}")
    rows = rows.quoting("from", "player", "opponent")
    shared = DrawRow.read_all(spec.draws, place / "draws").quoting("draw")
    states, action_names, reply_names, draw_names = (dict[str, int]() for _ in range(4))
    reply_names[UNNAMED] = 0
    source, to = rows.names("from", states), rows.names("to", states, required=False)
    shared_draw, shared_to = shared.names("draw", draw_names), shared.names("to", states)
    defined = len(draw_names)
    draw = rows.names("draw", draw_names, required=False)
    rows.refuse(draw >= defined, "its 'draw' is not in `draws`; add it there, or check its name")
    rows.refuse((to < 0) & (draw < 0), "'to' is missing; add it")
    rows.refuse((to >= 0) & (draw >= 0), "it has both 'to' and 'draw'; keep one")
    for key, name in (("initial", spec.initial), *(("winning", name) for name in spec.winning)):
        if name not in states:
            raise (place / key).error(unknown_state(name, states))
    winning: Flags = np.zeros(len(states), np.bool_)
    winning[[states[name] for name in spec.winning]] = True

    word = rows.names("player", action_names)
    reply_word = np.maximum(rows.names("opponent", reply_names, required=False), 0)
    if not spec.as_typed(place):
        starts, ends = [states[spec.initial]], np.flatnonzero(winning).tolist()
        tails = np.append(source, np.full_like(shared_to, OUTSIDE))
        ways = with_outside(tails, np.append(to, shared_to), starts, ends)
        refuse_twins(states, "state", place / "transitions", ways)
        for names in (action_names, reply_names):
            refuse_twins(names, "action", place / "transitions")
    p = rows.probabilities("p", 1.0)
    if winning[source].any():  # the game ends there, so those rows play no part
        rows = rows.take(kept := np.flatnonzero(~winning[source]))
        source, word, reply_word, to, draw, p = (
            a[kept] for a in (source, word, reply_word, to, draw, p)
        )
    player, action = _side("player", source, word, list(action_names), len(states))
    named = reply_word > 0
    listed = named | (np.bincount(source[named], minlength=len(states)) == 0)[source]
    choosing, replies = source[listed], list(reply_names)
    opponent, reply = _side("opponent", choosing, reply_word[listed], replies, len(states))
    cells = offsets(player.sizes * opponent.sizes)
    require_room(place, len(states), int(cells[-1]), rows.count + shared.count)

    blind = np.bincount(action[~named], minlength=len(player.state)) > 0
    rows.refuse(
        named & blind[action],
        "another row of this state and action has no 'opponent'; name it in all of them or in none",
    )
    cell = action + (cells[:-1] - player.start[:-1])[source]  # for the first reply
    cell[listed] += (reply - opponent.start[choosing]) * player.sizes[choosing]
    p = rescaled(p, cell, rows, "these actions", " (a missing 'p' is 1)")
    rows.refuse((draw >= 0) & (np.bincount(cell) > 1)[cell], "a row with 'draw' must stand alone")
    shared_p = rescaled(shared.probabilities("p", 1.0), shared_draw, shared, "this draw")
    own = draw < 0
    spelt, own_draw = np.unique(cell[own], return_inverse=True)
    draws, index = _distinct_draws(
        np.append(shared_draw, defined + own_draw),
        np.append(shared_to, to[own]),
        np.append(shared_p, p[own]),
        (defined + len(spelt), len(states)),
    )
    cell_draw = np.full(cells[-1], -1, np.int32)
    cell_draw[cell[~own]], cell_draw[spelt] = index[draw[~own]], index[defined:]
    model = MarkovGame(
        list(states), states[spec.initial], winning, player, opponent, cell_draw, draws
    )
    _fill_cells(model, blind, place / "transitions")
    return model


def _side(
    role: str, state: Ints, word: Ints, names: list[str], states: int
) -> tuple[ActionSets, Ints]:
    """The side with the options that some rows name, and each row's option."""
    keys, option = renumber(state * len(names) + word)
    at, words = np.divmod(keys, len(names))
    start = offsets(np.bincount(at, minlength=states))
    return ActionSets(role, Ragged(start, words), names), option


def _distinct_draws(
    draw: Ints, to: Ints, p: Floats, shape: tuple[int, int]
) -> tuple[sparse.csr_array, Ints]:
    """Each distribution once, and the position of every given one among them."""
    matrix = sparse.csr_array((p, (draw, to)), shape=shape)
    matrix.eliminate_zeros()
    (start, entries), index = Ragged(matrix.indptr, matrix.indices + 1j * matrix.data).intern()
    parts = entries.imag.copy(), entries.real.astype(np.int32), start
    return sparse.csr_array(parts, shape=(len(start) - 1, shape[1])), index


def _fill_cells(model: MarkovGame, blind: Flags, place: Place) -> None:
    """Copy each row with no `opponent` to all replies, and refuse a cell that is still empty."""
    copies = np.flatnonzero(blind[model.cell_action])
    action = model.cell_action[copies]
    first = model.opponent.start[model.player.state[action]]
    model.cell_draw[copies] = model.cell_draw[model.cell(action, first)]
    if (empty := model.cell_draw < 0).any():
        action, reply = model.cell_action[empty][0], model.cell_reply[empty][0]
        raise place.error(
            f"at {model.states[model.player.state[action]]!r}, the player's "
            f"{model.player.name(action)!r} has no transition against the opponent's "
            f"{model.opponent.name(reply)!r}; add one, or name no 'opponent' in that action's rows"
        )
