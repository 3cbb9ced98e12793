"""What can follow from a *support*: a set of states that a memory leaves possible.

Millions of memories share a few thousand supports, so all structure is worked out per support.
The next observation partitions a support's moves into *cells*, one for each that can be shown.
"""

from functools import cached_property

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, distinct, offsets, owners, spans
from feint.solver.observer.guesses import undominated
from feint.solver.observer.model import Stage


class InfosetSupports:
    """The distinct supports of a stage's information sets, and the undominated guesses on each."""

    def __init__(self, stage: Stage, states: Ragged) -> None:
        self.stage, self.states = stage, states
        self.guesses = undominated(stage, states)
        self.has_choice = self.guesses.sizes > 1  # a forced guess needs no slots and no policy
        self.slots = self.states.sizes * self.has_choice
        self.choices = self.guesses.sizes * self.has_choice

    def payoffs(self) -> tuple[Ints, Ints, Floats]:
        """`row`, `column` and a flat `table`, with each payoff at table[row[i] + column[j]].

        Here i is an item of `states`, and j one of `guesses`. The table is the stage's own or,
        if that is larger, only the entries that can be paid.
        """
        states, guesses, payoff = self.states, self.guesses, self.stage.payoff
        if states.sizes @ guesses.sizes >= payoff.size:
            return states.items * payoff.shape[1], guesses.items, payoff
        support = owners(states.sizes)
        guess, state = guesses.positions(support)
        column = spans(np.zeros(guesses.rows, np.int64), guesses.sizes)
        table = payoff[states.items[state], guesses.items[guess]]
        return offsets(guesses.sizes[support])[:-1], column, table


class Branching:
    """The cells of some supports at one stage, and the supports that they lead to at the next."""

    def __init__(self, stage: Stage, supports: Ragged) -> None:
        self.stage, self.supports = stage, supports
        move, support = self.moves(np.arange(supports.rows))
        self.decisions = count_moves(stage, supports)
        keys = distinct(support * stage.observations + stage.shows[move])
        owner, observation = np.divmod(keys, stage.observations)
        self.cells = Ragged(offsets(np.bincount(owner, minlength=supports.rows)), observation)
        cell = self.cells.find(support, stage.shows[move])
        # The distinct sets of states that cells leave possible, now and next; and each cell's.
        now = Ragged.of_pairs(cell, stage.state[move], len(keys))
        self.cell_supports, self.cell_support = now.intern()
        link, decision = stage.successors.positions(move)
        following = Ragged.of_pairs(cell[decision], stage.successors.items[link], len(keys))
        self.next_supports, self.next_support = following.intern()

    def moves(self, supports: Ints) -> tuple[Ints, Ints]:
        """All moves of these supports, and which of them each belongs to."""
        node, support = self.supports.positions(supports)
        move, node = self.stage.moves.positions(self.supports.items[node])
        return move, support[node]

    @cached_property
    def infoset_supports(self) -> InfosetSupports:
        """For an observer to whom each cell is an information set, as under a window."""
        return InfosetSupports(self.stage, self.cell_supports)

    def sum_over_cells(self, count: Ints) -> Ints:
        """[support] the total over its cells of a count that is given for `cell_supports`."""
        return np.add.reduceat(count[self.cell_support], self.cells.start[:-1])


class Brancher:
    """A cache of branchings, through which identical stages share their tables."""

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
