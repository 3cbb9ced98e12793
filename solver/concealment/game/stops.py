"""Logged runs that just stop: the player left without a row, or the logging ended.

A run that was cut off counts only for the steps that it shows. One that left also took an *exit*,
an action after which no win is possible. To mistake the second for the first makes average players
seem never to give up, and so makes a hostile one seem far easier to hide.

Timestamps tell the two apart, as a run that was cut off is silent for no longer than a pause
between steps. Where a run left is not logged if its last action can lead to several states. With
h(s) the chance of leaving at s, and c the share of pauses that are longer than the run's silence,

    P(it left at s) ∝ P(s | its last step) h(s)
    P(it was cut off at s) ∝ P(s | its last step) (1 - h(s)) c

Expectation-maximisation fits h, and the mix of any replies that the log leaves out. A run that
reached a limit on steps would be silent either way, so its c is 1.

A player who leaves at the initial state may have no row at all. First steps then say nothing of h
there, and it comes from the players who return to that state.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from feint.solver.concealment.game.impossible import LogError
from feint.solver.concealment.game.model import MarkovGame
from feint.solver.concealment.game.regions import can_reach
from feint.solver.concealment.game.steps import Steps
from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, offsets, owners
from feint.solver.core.places import Place
from feint.solver.files.times import Times

_MATTERS = 0.01  # of a log's runs, or of the steps at a state
_FEW_RETURNS = 30  # too few to tell how many players have no row
_AT_A_LIMIT = 5  # runs that must stop at the greatest length, for it to be a limit on steps
_BEFORE_A_BREAK = 30  # runs; a gap that is longer than they took to end is no chance lull
_MOST_ROUNDS = 2000  # of expectation-maximisation


class Stops:
    """The runs whose last row does not end the game. `run` follows `order`, which lists rows."""

    def __init__(
        self, steps: Steps, order: Ints, run: Ints, times: Times, abandoned: str | None
    ) -> None:
        model, side = steps.model, steps.model.player
        self.steps, self.order, self.abandoned = steps, order, abandoned
        self.goes_on = np.append(np.diff(run) == 0, False)
        self.last = np.flatnonzero(~self.goes_on & ~steps.ends[order])  # positions in `order`
        action, state = steps.action[order], steps.state[order]
        self.taken = np.bincount(action[action >= 0], minlength=len(side.state))
        self.stayed = np.bincount(state, (action >= 0) | model.over[state], len(model.states))
        lengths = np.bincount(run, action >= 0)
        self.longest = lengths[run[self.last]] == lengths.max()
        # The longest runs met a limit on steps if several stop, at a state where others go on.
        self.limited = (side.total(self.taken) > 0) & (self.longest.sum() >= _AT_A_LIMIT)  # [state]

        self.timed = times.clock and self.goes_on.any()
        self.cut = np.zeros(len(self.last))  # c, for each run
        if self.timed:
            self.cut = _longer_pauses(times.order[order], self.goes_on, self.last)

        self.lost = ~can_reach(model, model.winning, np.ones(len(side.state), bool))
        uses = np.bincount(side.options.items, self.taken)[side.options.items]  # of each name
        exits = _exits(model, self.lost)
        if abandoned is not None:
            exits = side.options.items == side.names.index(abandoned)
        self.exit = np.full(len(model.states), -1)  # each state's least logged one
        ranked = np.flatnonzero(exits)[np.argsort(uses[exits], kind="stable")]
        states, rarest = np.unique(side.state[ranked], return_index=True)
        self.exit[states] = ranked[rarest]
        # Where the only actions that the log never names are exits, a run must have left by one.
        never = uses == 0
        self.unlogged = (side.total(never & exits) > 0) & (side.total(never & ~exits) == 0)

        # The runs that began at the initial state, if one that left there at once has no row.
        at_start, first = state == model.initial, np.roll(~self.goes_on, 1)
        hides = self.unlogged[model.initial] and (action[at_start] >= 0).all()
        self.entered = int((at_start & first).sum()) if hides else 0
        self.stayed[model.initial] -= self.entered

    def exits_taken(self, place: Place, cut_off: bool) -> Ints:
        """The action by which each run left, or -1.

        Unless the user says that the others are `cut_off`, a doubt that matters is refused.
        """
        if not len(self.last) or (cut_off and self.abandoned is None):
            return np.full(len(self.last), -1)
        fit = _fit(self, 10.0)
        state, left = fit.deal()
        has_exit, recent = self.exit[state] >= 0, self.cut > 0
        known = has_exit & (self.abandoned is not None)
        free = ~(self.longest & self.limited[state])  # not stopped by a limit on steps
        if self.timed and 2 * recent[free].sum() < free.sum() and not self._lacks_runs:
            known |= self.unlogged[state]
        if not cut_off:
            at_the_end = recent if self.timed else self.longest
            doubtful = self.unlogged[state] | (~at_the_end & (has_exit | self.timed))
            doubtful &= free & ~known & ~self.lost[state]
            self._refuse_doubts(np.bincount(state[doubtful], minlength=len(self.exit)), place)
            self._refuse_guesses(fit.left, _fit(self, 0.1).left, place)
        return np.where(known & left, self.exit[state], -1)

    def weights(self, exits: Ints) -> Ints:
        """How many players each exit stands for: at the start, also those who have no row."""
        start = self.steps.model.initial
        missing = 0.0 if self._lacks_runs else self.entered / max(self.stayed[start], 1)
        so_far = np.round(np.cumsum(exits == self.exit[start]) * missing).astype(np.int64)
        return np.asarray(1 + np.diff(so_far, prepend=0))

    @property
    def _lacks_runs(self) -> bool:
        """Whether players may be missing from the log, and nothing tells how many."""
        return bool(self.entered and self.stayed[self.steps.model.initial] < _FEW_RETURNS)

    def _refuse_doubts(self, doubts: Ints, place: Place) -> None:
        model, runs = self.steps.model, int((~self.goes_on).sum())
        logged = np.append(self.taken, 0)[self.exit]
        where = _matters(doubts, self.stayed + doubts, logged)
        if not (where.any() or _matters(doubts.sum(), runs, logged.sum())):
            return
        worst = int(np.argmax(doubts * where if where.any() else doubts))
        name = model.states[worst]
        if self.exit[worst] < 0:
            cause = f"The rules have no action for leaving at {name!r}."
            remedy = f"add one to `transitions`, such as {{from: {name}, player: "
            remedy += f"{self.abandoned or 'leave'}, to: gone}}"
        else:
            cause = "They may have left, or been cut off, and the result depends on which."
            remedy = f"set `abandoned: {model.player.name(self.exit[worst])}` beside `log`"
        message = (
            f"{place / 'log'}: {doubts.sum():,} of the log's {runs:,} runs just stop before the "
            f"game ends, such as at {name!r}. {cause} If those players left, {remedy}. If only "
            "their logging ended, set `cut_off: true` beside `log`."
        )
        if self.abandoned is None and self._lacks_runs:
            message += (
                f" Anyone who left at {model.states[model.initial]!r} before a first step is "
                "missing from this log; to count them, give each a row with that state alone."
            )
        raise LogError.of(message)

    def _refuse_guesses(self, one: Floats, other: Floats, place: Place) -> None:
        """Two fits that began from different replies must agree on where the players left."""
        where = _matters(abs(one - other), self.stayed + one, one) & ~self.lost & (self.exit >= 0)
        if where.any():
            raise LogError.of(
                f"{place / 'log'}: the log does not tell how many runs left at "
                f"{self.steps.model.named(where, 5)}, as that depends on the opponent's last "
                "reply. Give the log its `opponent` column, or end each run with a row that has "
                "only its state."
            )


def _longer_pauses(time: Floats | Ints, goes_on: Flags, last: Ints) -> Floats:
    """The share of pauses that are longer than the silence after each `last` row, to 1%."""
    pauses = np.sort(np.diff(time)[goes_on[:-1]])
    ends = _ends_of_logging(time, goes_on, pauses)
    remaining = ends[np.searchsorted(ends, time)] - time
    # A long pause shows only after a row with that much logging left, so it stands for more.
    could_show = len(time) - np.searchsorted(np.sort(remaining), pauses)
    so_far = np.append(0, np.cumsum(1 / np.maximum(could_show, len(time) / 10)))
    shorter = so_far[np.searchsorted(pauses, remaining[last], side="right")]
    return np.asarray(np.round(1 - shorter / so_far[-1], 2))


def _ends_of_logging(time: Floats | Ints, goes_on: Flags, pauses: Floats | Ints) -> Floats | Ints:
    """The times of the last row, and of each row before a break in the logging."""
    times, finishes = np.unique(time), np.sort(time[~goes_on])
    gaps = np.diff(times)
    earlier = np.searchsorted(finishes, times[:-1], side="right") - _BEFORE_A_BREAK
    busy = (earlier >= 0) & (times[:-1] - finishes[np.maximum(earlier, 0)] < gaps)
    return np.append(times[:-1][busy & (gaps > np.quantile(pauses, 0.995))], times[-1])


def _exits(model: MarkovGame, lost: Flags) -> Flags:
    """The actions that are sure to lead to a `lost` state, from one that is not."""
    hopeful = (model.draws @ (~lost * 1.0) > 0)[model.cell_draw]
    exits: Flags = np.bincount(model.cell_action, hopeful) == 0
    return exits & ~lost[model.player.state]


def _matters(change: Floats, total: Floats | int, count: Floats) -> Flags:
    """Whether a change in a count is no tiny share of its total, nor well within its noise."""
    return np.asarray((change > _MATTERS * total) & (change > np.maximum(np.sqrt(count) / 2, 1)))


class _Fit(NamedTuple):
    """Runs with the same last step and the same c are a group, with a row for each ending."""

    group: Ints  # [run]
    endings: Ragged  # the state of each
    chance: Floats  # [ending], within its group
    leaves: Floats  # [ending], the part of that chance that is to count as leaving
    left: Floats  # [state], the runs that are expected to have left there

    def deal(self) -> tuple[Ints, Flags]:
        """Each run's last state, and whether it left: a group is split in its proportions."""
        sizes, order = np.bincount(self.group), np.argsort(self.group, kind="stable")
        rank = np.argsort(order) - offsets(sizes)[self.group]
        point = self.group + (rank + 0.5) / sizes[self.group]
        parts = np.column_stack([self.leaves, self.chance - self.leaves]).ravel()
        part = np.searchsorted(np.cumsum(parts), point)
        return self.endings.items[part // 2], part % 2 == 0


def _fit(stops: Stops, lean: float) -> _Fit:
    """At first, each reply that a step may have met is `lean` times as likely as the one before."""
    steps, states = stops.steps, len(stops.exit)
    kinds = steps.kind[stops.order]
    # A *way* is a kind of step with one of the replies, and an *entry* a way with a next state.
    way_kind, ways = steps.ways(np.unique(kinds[stops.last]))
    way, to, p = owners(np.diff(ways.indptr)), ways.indices, ways.data
    kind = way_kind[way]
    _, seen_as = np.unique(kind * states + to, return_inverse=True)
    moves = kinds[stops.goes_on], steps.state[stops.order[1:]][stops.goes_on[:-1]]
    shape = len(steps.kind_state), states
    went = sparse.csr_array((np.ones(len(moves[0])), moves), shape=shape)[kind, to]

    longest = stops.longest & stops.limited.any()
    keys = np.column_stack([kinds[stops.last], np.round(100 * stops.cut), longest])
    keys, group, sizes = np.unique(
        keys.astype(np.int64), axis=0, return_inverse=True, return_counts=True
    )
    last_kind, percent, longest = keys.T
    by_kind = Ragged(offsets(np.bincount(kind, minlength=shape[0])), np.arange(len(kind)))
    start, entry = by_kind.take(last_kind)
    owner, state = owners(np.diff(start)), to[entry]
    cut = np.maximum(percent / 100, 1e-9)[owner]  # the only reading where there is no exit
    cut[(longest[owner] > 0) & stops.limited[state]] = 1

    def within(weights: Floats, groups: Ints) -> Floats:
        weights = weights + 1e-200
        return np.asarray(weights / np.bincount(groups, weights)[groups])

    rank = np.arange(len(way_kind)) - np.searchsorted(way_kind, way_kind)
    mix = within(lean ** np.minimum(rank, 3), way_kind)
    leaving = 0.5 * ((stops.exit >= 0) | stops.lost | steps.model.over)  # h
    left: Floats = np.zeros(states)
    for _ in range(_MOST_ROUNDS):
        arrives, h, before = mix[way] * p, leaving[state], left
        silent = h + (1 - h) * cut
        chance = within(arrives[entry] * silent, owner)
        runs = sizes[owner] * chance
        left = np.bincount(state, runs * h / silent, states)
        arrived = np.maximum(stops.stayed + np.bincount(state, runs, states), 1e-200)
        met = went * within(arrives, seen_as) + np.bincount(entry, runs, len(way))
        mix, leaving = within(np.bincount(way, met), way_kind), left / arrived
        if abs(left - before).max() < 1e-3:
            break
    # A run that was cut off adds no step to the counts, so as large a share of leavers adds none.
    # The 1 keeps the leavers at a state where nobody goes on.
    kept = (stops.stayed + 1) / (np.maximum(arrived - left, stops.stayed) + 1)
    return _Fit(group, Ragged(start, state), chance, chance * h / silent * kept[state], left)
