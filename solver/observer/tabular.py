"""Observer games given as rows of moves and payoffs: `kind: observer`."""

import operator
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from feint.solver.core import budget
from feint.solver.core.arrays import Floats, Ints, Ragged, distinct, offsets
from feint.solver.core.errors import listing, suggest
from feint.solver.core.fields import (
    ByName,
    Count,
    GameFile,
    Name,
    Number,
    Probability,
    sums_to_one,
    to_title,
    written_as,
)
from feint.solver.core.places import Place
from feint.solver.files.rows import Row, Rows
from feint.solver.files.twins import refuse_twins, with_outside
from feint.solver.observer.labels import Words
from feint.solver.observer.model import (
    MOST_STAGES,
    Model,
    Names,
    ObserverGame,
    Outline,
    Stage,
    assemble,
)

MOST_ROWS = 20_000_000  # that functions may produce
_SAMPLE = 1000  # stages that differ, after which the rest are taken to differ as often
# To build a stage that differs from the others; see benchmarks/fits/building.py.
SECONDS_PER_STAGE, SECONDS_PER_ENTRY, BYTES_PER_ENTRY = 1e-3, 3e-7, 50
NO_GUESS = "no guess"  # the only guess at a stage that has no payoffs


class MoveRow(Row):
    state: Name = Field(alias="from")
    move: Name
    shows: Name | None = None
    to: Name | None = None
    p: Probability | None = None
    reward: Number | None = None
    stage: Count | None = None


class PayoffRow(Row):
    state: Name
    guess: Name
    value: Number
    stage: Count | None = None


class ObserverFile(GameFile):
    kind: Literal["observer"]
    horizon: Annotated[Count, Field(le=MOST_STAGES)] = Field(
        description="The last stage. The first is 0."
    )
    prior: Annotated[dict[Name, Probability], ByName] = Field(
        description="The chance of each first state."
    )
    moves: Annotated[Any, written_as(MoveRow.table())] = Field(
        description="The swarm's moves, or the path of a table of them."
    )
    payoffs: Annotated[Any, written_as(PayoffRow.table())] = Field(
        description="What the swarm earns from each guess in each state."
    )


class _StagedRows:
    """Rows that hold at one stage, or at all."""

    def __init__(self, rows: Rows, horizon: int, state: Ints, states: int) -> None:
        self.rows, self._state = rows, state
        self.stage = rows.counts("stage", -1)
        rows.refuse(
            self.stage > horizon,
            lambda row: (
                f"'stage' is {self.stage[row]}; stages run from 0 to the horizon, {horizon}"
            ),
        )
        staged, always = np.flatnonzero(self.stage >= 0), np.flatnonzero(self.stage < 0)
        self._by_stage = Ragged.of_pairs(self.stage[staged], staged, horizon + 1)
        self._by_state = Ragged.of_pairs(state[always], always, states)

    def only_at(self, stage: int) -> Ints:
        return self._by_stage.row(stage)

    def at(self, stage: int, states: Ints) -> Ints:
        """The rows of these states, which are sorted, that hold at a stage."""
        own = self.only_at(stage)
        nearest = states.take(states.searchsorted(self._state[own]), mode="clip")
        own = own[nearest == self._state[own]]
        return np.sort(np.concatenate([self._by_state.take(states).items, own]))


class TabularGame(ObserverGame):
    """A general observer game. It is built, and so checked in full, when it is read."""

    kind = "observer"

    def __init__(self, data: dict[str, Any], place: Place, name: str) -> None:
        spec = ObserverFile.read(data, place)
        self.name, self._place = to_title(name), place
        self._horizon, self._prior = spec.horizon, spec.prior
        moves = MoveRow.read_all(spec.moves, place / "moves")
        payoffs = PayoffRow.read_all(spec.payoffs, place / "payoffs")
        indices: tuple[dict[str, int], ...] = ({}, {}, {}, {})
        states, move_names, observations, guesses = indices
        self._from, self._to = moves.names("from", states), moves.names("to", states, False)
        self._move = moves.names("move", move_names)
        self._shows = moves.names("shows", observations, False)
        self._p = moves.probabilities("p", 1.0)
        self._reward = moves.numbers("reward", np.nan)
        known = dict(states)
        self._state, self._guess = payoffs.names("state", states), payoffs.names("guess", guesses)
        self._value = payoffs.numbers("value")
        self._moves = _StagedRows(moves, spec.horizon, self._from, len(states))
        self._payoffs = _StagedRows(payoffs, spec.horizon, self._state, len(states))
        self._usual_guesses = distinct(self._guess[self._payoffs.stage < 0])
        if not spec.as_typed(place):
            starts = [states[state] for state in spec.prior if state in states]
            refuse_twins(states, "state", place, with_outside(self._from, self._to, starts, []))
            for kind, index in zip(("move", "observation", "guess"), indices[1:], strict=True):
                refuse_twins(index, kind, place)
        self._words = [np.array(list(index), object) for index in indices]
        for state in spec.prior:
            if state not in known:
                raise (place / "prior" / state).error(
                    f"no move names the state {state!r}; {suggest(state, known)}"
                )
        if not sums_to_one(total := sum(spec.prior.values())):
            raise (place / "prior").error(f"its probabilities sum to {total:.7g}; make that 1")
        self._start = np.zeros(len(states))
        self._start[[known[state] for state in spec.prior]] = list(spec.prior.values())
        self.outline()

    def build(self) -> Model:
        states: Ints = np.flatnonzero(self._start)
        prior = self._start[states] / self._start.sum()
        built: dict[tuple[int, bytes], tuple[Stage, Names, Ints, bytes]] = {}
        stages, names, entries, reached = [], [], 0, states.tobytes()
        for t in range(self._horizon + 1):
            own = len(self._moves.only_at(t)) + len(self._payoffs.only_at(t))
            if (key := (t if own or t == self._horizon else -1, reached)) not in built:
                stage, words, ahead = self._stage(t, states)
                same = np.array_equal(ahead, states)  # then the key need not be hashed again
                built[key] = stage, words, ahead, reached if same else ahead.tobytes()
                entries += len(stage.chance) + stage.payoff.size
                self._check_size(t, len(built), entries)
            stage, words, states, reached = built[key]
            stages.append(stage)
            names.append(words)
        return Model(stages, names, prior)

    def _check_size(self, t: int, distinct: int, entries: int) -> None:
        """A row without a stage is copied into every stage that differs from the others."""
        left = (self._horizon - t) * (distinct > _SAMPLE) * distinct / (t + 1)  # at this rate
        budget.current().require(
            f"{self._place / 'horizon'}: building {distinct + left:,.0f} stages that differ",
            left * (SECONDS_PER_STAGE + SECONDS_PER_ENTRY * entries / distinct),
            BYTES_PER_ENTRY * entries,
        )

    def _stage(self, t: int, states: Ints) -> tuple[Stage, Names, Ints]:
        state_words, move_words, observation_words, _ = self._words
        rows = self._moves.at(t, states)
        if len(moving := distinct(self._from[rows])) < len(states):
            stuck = np.setdiff1d(states, moving)
            raise (self._place / "moves").error(
                f"the state {state_words[stuck[0]]!r} can be reached at stage {t} but has no move "
                "there; add one, or check its spelling"
            )
        keys = self._from[rows] * len(move_words) + self._move[rows]
        _, first, move = np.unique(keys, return_index=True, return_inverse=True)
        given = np.where(self._shows[rows] < 0, np.nan, self._shows[rows])
        shows = self._shared("shows", given, rows, move)
        if np.isnan(shows).any():
            row = rows[first[np.argmax(np.isnan(shows))]]
            raise self._moves.rows.place(row).error("'shows' is missing; add it")
        observations, observation = np.unique(shows.astype(np.int64), return_inverse=True)
        outcomes, chance, ahead = self._outcomes(t, rows, move, first)
        payoff, guesses = self._payoff(t, states)
        stage, kept = assemble(
            np.searchsorted(states, self._from[rows[first]]),
            observation,
            np.nan_to_num(self._shared("reward", self._reward[rows], rows, move)),
            np.arange(len(first)),
            outcomes,
            chance,
            payoff,
        )
        words = Names(
            state=Words.listed(state_words[states].tolist()),
            move=Words.listed(move_words[self._move[rows[first[kept]]]].tolist()),
            observation=(seen := Words.listed(observation_words[observations].tolist())),
            guess=Words.listed(guesses),
            sight=seen,
        )
        return stage, words, ahead

    def _shared(self, key: str, cells: Floats, rows: Ints, move: Ints) -> Floats:
        """Each move's value, which any of its rows' cells may give. NaN where none does."""
        given = ~np.isnan(cells)
        shared = np.full(move.max() + 1, np.nan)
        shared[move[given]] = cells[given]
        if (clash := given & (cells != shared[move])).any():
            row = rows[np.argmax(clash)]
            raise self._moves.rows.place(row).error(
                f"the rows of {self._move_name(row)} differ in {key!r}; give them one value, or "
                "make them separate moves (a row without 'stage' holds at every stage)"
            )
        return shared

    def _outcomes(self, t: int, rows: Ints, move: Ints, first: Ints) -> tuple[Ragged, Floats, Ints]:
        """Each move's distribution over the next stage's states, and those states."""
        if t == self._horizon:
            nothing = np.zeros(0, np.int64)
            return Ragged(np.zeros(len(first) + 1, np.int64), nothing), np.zeros(0), nothing
        if (endless := self._to[rows] < 0).any():
            raise self._moves.rows.place(rows[np.argmax(endless)]).error("'to' is missing; add it")
        totals = np.bincount(move, self._p[rows])
        if (off := ~sums_to_one(totals)).any():
            row = rows[first[np.argmax(off)]]
            raise self._moves.rows.place(row).error(
                f"the probabilities of {self._move_name(row)} sum to {totals[np.argmax(off)]:.7g} "
                f"at stage {t}; make that 1 (a missing 'p' is 1, and a row without 'stage' holds "
                "at every stage)"
            )
        rows, move = rows[self._p[rows] > 0], move[self._p[rows] > 0]
        ahead, to = np.unique(self._to[rows], return_inverse=True)
        pairs, pair = np.unique(move * len(ahead) + to, return_inverse=True)
        outcomes = Ragged(offsets(np.bincount(pairs // len(ahead))), pairs % len(ahead))
        return outcomes, np.bincount(pair, self._p[rows] / totals[move]), ahead

    def _payoff(self, t: int, states: Ints) -> tuple[Floats, list[str]]:
        state_words, _, _, guess_words = self._words
        guesses = distinct(np.append(self._usual_guesses, self._guess[self._payoffs.only_at(t)]))
        if not len(guesses):
            return np.zeros((len(states), 1)), [NO_GUESS]
        rows = self._payoffs.at(t, states)
        cell = np.searchsorted(states, self._state[rows]) * len(guesses)
        cell += np.searchsorted(guesses, self._guess[rows])
        if len(given := distinct(cell)) < len(states) * len(guesses):
            absent = np.argmax(np.append(given != np.arange(len(given)), True))
            state, guess = states[absent // len(guesses)], guesses[absent % len(guesses)]
            raise (self._place / "payoffs").error(
                f"the guess {guess_words[guess]!r} has no value in the state "
                f"{state_words[state]!r} at stage {t}; add that row, with the value 0 if you mean "
                f"it (the guesses are {listing(guess_words[guesses])})"
            )
        payoff = np.empty(len(given))
        payoff[cell] = self._value[rows]
        if (clash := payoff[cell] != self._value[rows]).any():
            row = rows[np.argmax(clash)]
            raise self._payoffs.rows.place(row).error(
                f"the guess {guess_words[self._guess[row]]!r} has two values in the state "
                f"{state_words[self._state[row]]!r} at stage {t}; keep one (a row without 'stage' "
                "holds at every stage)"
            )
        return payoff.reshape(len(states), -1), guess_words[guesses].tolist()

    def _move_name(self, row: int) -> str:
        states, moves, _, _ = self._words
        return f"the move {moves[self._move[row]]!r} in {states[self._from[row]]!r}"

    def outline(self) -> Outline:
        return self.model.outline()

    def describe(self) -> list[str]:
        likeliest = sorted(self._prior.items(), key=operator.itemgetter(1), reverse=True)
        prior = listing((f"{state} {p:.4g}" for state, p in likeliest if p > 0), 6)
        return [f"observer game, horizon {self._horizon}", f"prior: {prior}"]

    def document(self) -> dict[str, Any]:
        states, moves, observations, guesses = (pa.array(w, pa.string()) for w in self._words)

        def present(indices: Ints) -> pa.Array:
            return pa.array(indices, mask=indices < 0)

        return {
            "kind": self.kind,
            "horizon": self._horizon,
            "prior": self._prior,
            "moves": pa.table(
                {
                    "stage": present(self._moves.stage),
                    "from": states.take(self._from),
                    "move": moves.take(self._move),
                    "shows": observations.take(present(self._shows)),
                    "to": states.take(present(self._to)),
                    "p": self._p,
                    "reward": pa.array(self._reward, mask=np.isnan(self._reward)),
                }
            ),
            "payoffs": pa.table(
                {
                    "stage": present(self._payoffs.stage),
                    "state": states.take(self._state),
                    "guess": guesses.take(self._guess),
                    "value": self._value,
                }
            ),
        }
