"""What can follow from a *support*: a set of states that a memory leaves possible.

Millions of memories share a few thousand supports, so all structure is worked out per support.
A *cell* is a support, or a memory, together with one observation that it can show.
"""

from functools import cached_property

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, distinct, offsets, owners, spans
from feint.solver.observer.guesses import undominated
from feint.solver.observer.model import Stage


class InfosetSupports:
    """The sets of states that observer nodes leave possible, and the guesses worth making there."""

    def __init__(self, stage: Stage, states: Ragged) -> None:
        self.states = states
        self.guesses = undominated(stage, states)
        self.open = self.guesses.sizes > 1  # elsewhere the guess is forced and needs no storage
        self.slots = self.states.sizes * self.open
        self.choices = self.guesses.sizes * self.open

    def payoffs(self, stage: Stage) -> tuple[Ints, Ints, Floats]:
        """Where each set's states and guesses are in a table: at row[state] + column[guess].

        The table is the stage's own or, if that is larger, only the entries that can be paid.
        """
        states, guesses = self.states, self.guesses
        if states.sizes @ guesses.sizes >= stage.payoff.size:
            return states.items * stage.payoff.shape[1], guesses.items, stage.payoff
        doubt = owners(states.sizes)
        guess, state = guesses.positions(doubt)
        column = spans(np.zeros(guesses.rows, np.int64), guesses.sizes)
        table = stage.payoff[states.items[state], guesses.items[guess]]
        return offsets(guesses.sizes[doubt])[:-1], column, table


class Branching:
    """The cells of some supports at one stage."""

    def __init__(self, stage: Stage, supports: Ragged) -> None:
        self.stage, self.supports = stage, supports
        move, support = self.moves(np.arange(supports.rows))
        self.decisions = count_moves(stage, supports)
        keys = distinct(support * stage.observations + stage.shows[move])
        owner, observation = np.divmod(keys, stage.observations)
        self.cells = Ragged(offsets(np.bincount(owner, minlength=supports.rows)), observation)
        cell = self.cells.find(support, stage.shows[move])
        self._seen = Ragged.of_pairs(cell, stage.state[move], len(keys))
        link, decision = stage.successors.positions(move)
        following = Ragged.of_pairs(cell[decision], stage.successors.items[link], len(keys))
        self.next_supports, self.next_support = following.intern()  # [cell] is an index

    def moves(self, supports: Ints) -> tuple[Ints, Ints]:
        """All moves of these supports, and which of them each belongs to."""
        node, support = self.supports.positions(supports)
        move, node = self.stage.moves.positions(self.supports.items[node])
        return move, support[node]

    @cached_property
    def seen(self) -> tuple[Ragged, Ints]:
        """The distinct sets of states that cells leave possible, and each cell's."""
        return self._seen.intern()

    @property
    def cell_support(self) -> Ints:
        return self.seen[1]

    @cached_property
    def infoset_supports(self) -> InfosetSupports:
        """Indexed as `seen` is. Right only where each cell is an observer node of its own."""
        return InfosetSupports(self.stage, self.seen[0])

    def per_support(self, per_cell: Ints) -> Ints:
        """Sums over each support's cells."""
        return np.add.reduceat(per_cell, self.cells.start[:-1])


class Brancher:
    """Branches each set of supports once, which lets identical stages share their tables."""

    def __init__(self) -> None:
        self._known: dict[tuple[Stage, bytes, bytes], Branching] = {}

    def __call__(self, stage: Stage, supports: Ragged) -> Branching:
        key = stage, supports.start.tobytes(), supports.items.tobytes()
        if key not in self._known:
            self._known[key] = Branching(stage, supports)
        return self._known[key]


def count_moves(stage: Stage, supports: Ragged) -> Ints:
    """[support] the moves of all its states."""
    return np.add.reduceat(stage.moves.sizes[supports.items], supports.start[:-1])


def every_state(stage: Stage) -> Ragged:
    """The one support of a memory that holds nothing."""
    return Ragged.single(np.arange(stage.states))
