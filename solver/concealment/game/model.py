"""A concealment game as flat arrays.

An *action* is one of the player's options at one state, and a *reply* one of the opponent's. A
*cell* is a pair of them, and names a *draw*: a distribution over next states, which any number of
cells may share. A policy is one probability for each action, or for each reply. The game is over at
a state with no actions.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from feint.solver.concealment.game.matrices import structure
from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, kernel, offsets, owners, spans
from feint.solver.core.errors import listing

UNNAMED = ""  # the opponent's only reply at a state whose rows name none


@dataclass(frozen=True, eq=False)
class ActionSets:
    """One side's options: for each state, a sorted row of positions in `names`."""

    role: str
    options: Ragged
    names: list[str]

    @property
    def start(self) -> Ints:
        return self.options.start

    @cached_property
    def sizes(self) -> Ints:
        return self.options.sizes

    @cached_property
    def state(self) -> Ints:
        """The state of each option."""
        return owners(self.sizes)

    @cached_property
    def named(self) -> Flags:
        named: Flags = np.array([name != UNNAMED for name in self.names], bool)[self.options.items]
        return named

    def at(self, state: int) -> range:
        return range(self.start[state], self.start[state + 1])

    def name(self, option: int) -> str:
        return self.names[int(self.options.items[option])]

    def total(self, values: Floats | Flags) -> Floats:
        """Each state's sum over its options."""
        return np.bincount(self.state, values, len(self.sizes)).astype(np.float64)

    def largest(self, values: Floats) -> Floats:
        """Each state's maximum over its options; -inf where it has none."""
        largest = np.full(len(self.sizes), -np.inf)
        np.maximum.at(largest, self.state, values)
        return largest

    def evenly(self, among: Flags | None = None) -> Floats:
        """The policy that is uniform on these options, or on all at a state that has none."""
        chosen = np.ones(len(self.state), bool) if among is None else among
        chosen = chosen | (self.total(chosen) == 0)[self.state]
        policy: Floats = chosen / self.total(chosen)[self.state]
        return policy

    def labels(self, options: Ints) -> pa.DictionaryArray:
        """A column of names, null for an unnamed reply and for -1."""
        blank = np.append(~self.named, True)[options]
        words = pa.array(np.append(self.options.items, 0).astype(np.int32)[options], mask=blank)
        return pa.DictionaryArray.from_arrays(words, pa.array(self.names, pa.string()))

    def lacks(self, state: int, state_name: str, name: str) -> str:
        """The message for an option that is not there."""
        known = [repr(self.name(option)) for option in self.at(state) if self.named[option]]
        remedy = f"use one of {listing(known)}" if known else "it has none there"
        return f"the {self.role}'s action {name!r} has no transition from {state_name!r}; {remedy}"


@dataclass(frozen=True, eq=False)
class MarkovGame:
    """The rules. A state's cells run over its actions for the first reply, then the second."""

    states: list[str]
    initial: int
    winning: Flags
    player: ActionSets
    opponent: ActionSets
    cell_draw: Ints
    draws: sparse.csr_array  # [draw, next state], with no stored zeros

    def __post_init__(self) -> None:
        self.draws.indptr, self.draws.indices = structure(self.draws)

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: state for state, name in enumerate(self.states)}

    @cached_property
    def over(self) -> Flags:
        """The winning states and the losing sinks."""
        over: Flags = self.player.sizes == 0
        return over

    @cached_property
    def reply_cells(self) -> Ints:
        """Where the cells of each reply start, then their total."""
        return offsets(self.player.sizes[self.opponent.state])

    @cached_property
    def cell_reply(self) -> Ints:
        return owners(np.diff(self.reply_cells)).astype(np.int32)

    @cached_property
    def cell_action(self) -> Ints:
        first = self.player.start[self.opponent.state]
        return spans(first, np.diff(self.reply_cells)).astype(np.int32)

    @property
    def layout(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The arrays by which kernels find a cell's draw."""
        return self.player.start, self.opponent.start, self.reply_cells, self.cell_draw

    @cached_property
    def widest(self) -> tuple[int, int]:
        """The most actions and the most replies at a state."""
        return int(self.player.sizes.max()), int(self.opponent.sizes.max())

    @property
    def shares_draws(self) -> bool:
        """Whether the chain from draw to draw is much smaller than the one from state to state."""
        return len(self.states) > max(1000, 2 * int(self.draws.shape[0]))

    @cached_property
    def rounding(self) -> float:
        """The most that rounding adds to a backup, relative to the size of its terms."""
        return 2.0**-53 * (sum(self.widest) + int(np.diff(self.draws.indptr).max(initial=0)) + 8)

    def expected(self, value: Floats) -> Floats:
        """Each draw's expected value, in the form that `_expect` describes."""
        expected = np.empty((len(self.likeliest), 3))
        _expect(*structure(self.draws), self.draws.data, self.likeliest, value, expected)
        return expected

    def cell(self, action: Ints, reply: Ints) -> Ints:
        cell: Ints = self.reply_cells[reply] + action - self.player.start[self.player.state[action]]
        return cell

    def successors(self, action: int, reply: int) -> list[int]:
        draw = self.cell_draw[self.cell(np.array(action), np.array(reply))]
        return list(Ragged(self.draws.indptr, self.draws.indices).row(int(draw)))

    def highest(self, value: Floats) -> Floats:
        """The highest value that each draw can give."""
        return np.maximum.reduceat(value[self.draws.indices], self.draws.indptr[:-1])

    @cached_property
    def likeliest(self) -> Ints:
        """Each draw's most probable state. It takes up the rounding error in the draw's sum."""
        p, start = self.draws.data, self.draws.indptr
        tops = np.flatnonzero(p == np.maximum.reduceat(p, start[:-1]).repeat(np.diff(start)))
        likeliest: Ints = self.draws.indices[tops[tops.searchsorted(start[:-1])]].astype(np.int64)
        return likeliest

    def leaving(self, actions: Flags) -> Floats:
        """Each state's highest chance of being left by these actions, or 1 if that is not small."""
        draw = owners(np.diff(self.draws.indptr))
        aside = np.bincount(draw, self.draws.data * (self.draws.indices != self.likeliest[draw]))
        cell_state = owners(self.player.sizes * self.opponent.sizes)
        loops = np.flatnonzero(self.likeliest[self.cell_draw] == cell_state)
        loops, leaving = loops[actions[self.cell_action[loops]]], np.zeros(len(self.states))
        np.maximum.at(leaving, cell_state[loops], aside[self.cell_draw[loops]])
        cells = self.player.total(actions) * self.opponent.sizes
        leaving[np.bincount(cell_state[loops], minlength=len(cells)) < cells] = 1
        return leaving

    @cached_property
    def contested(self) -> Flags:
        """The actions whose outcome depends on the reply."""
        first = self.cell(np.arange(len(self.player.state)), self.opponent.start[self.player.state])
        differs = self.cell_draw != self.cell_draw[first][self.cell_action]
        contested: Flags = np.bincount(self.cell_action[differs], minlength=len(first)) > 0
        return contested

    @cached_property
    def backwards(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The draws that can give each state, and the cells of each draw: starts, then items."""
        cells = len(self.cell_draw)
        uses = sparse.csr_array(
            (np.ones(cells, bool), self.cell_draw, np.arange(cells + 1, dtype=np.int32)),
            shape=(cells, self.draws.shape[0]),
        ).tocsc()
        gives = self.draws.tocsc()
        return (*structure(gives), *structure(uses))

    @cached_property
    def _words(self) -> pa.Array:
        return pa.array(self.states, pa.string())

    def labels(self, states: Ints) -> pa.DictionaryArray:
        """A column of state names; -1 is null."""
        codes = pa.array(states.astype(np.int32), mask=states < 0)
        return pa.DictionaryArray.from_arrays(codes, self._words)

    def option_columns(self, side: ActionSets, options: Ints | None = None) -> dict[str, pa.Array]:
        """The names of these options, or of all, and of their states."""
        options = np.arange(len(side.state)) if options is None else options
        return {"state": self.labels(side.state[options]), "action": side.labels(options)}

    def cell_columns(self, cells: Ints, state_key: str = "state") -> dict[str, pa.Array]:
        state, action = self.option_columns(self.player, self.cell_action[cells]).values()
        reply = self.opponent.labels(self.cell_reply[cells])
        return {state_key: state, "player": action, "opponent": reply}

    def policy_table(
        self, side: ActionSets, policy: Floats, states: Flags | None = None
    ) -> pa.Table:
        """The rows of `state, action, p` with a positive chance, at these states or at all."""
        shown = side.named & (policy > 0) & (True if states is None else states[side.state])
        options = np.flatnonzero(shown)
        return pa.table(self.option_columns(side, options) | {"p": policy[options]})

    def named(self, states: Flags, most: int = 12) -> str:
        """These states, for a message."""
        return listing((self.states[state] for state in np.flatnonzero(states)), most)


@kernel
def _expect(start: Ints, to: Ints, p: Floats, likeliest: Ints, value: Floats, out: Floats) -> None:
    """Each draw's expected value as out[draw] = (base, offset, the size of the offset's terms).

    The base is the value of its likeliest state. Differences from it stay exact where a state is
    left with a chance of 1e-300.
    """
    for draw in range(len(likeliest)):
        base, offset, size = value[likeliest[draw]], 0.0, 0.0
        for i in range(start[draw], start[draw + 1]):
            term = p[i] * (value[to[i]] - base)
            offset += term
            size += abs(term)
        out[draw, 0], out[draw, 1], out[draw, 2] = base, offset, size
