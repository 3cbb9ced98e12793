"""The shapes of one stage's linear programs.

After an observation, the states that remain possible whatever came before are a *support*. A stage
has few, and every belief lies within one. The program for a support has a column for each move of
its states. A *cell* is a support with one observation, and has the columns that show it.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Ints, Ragged, offsets, owners
from feint.solver.observer.controllers.distributions import NONE
from feint.solver.observer.controllers.nodes import StageArrays
from feint.solver.observer.methods.belief.crossing import state_parts
from feint.solver.observer.methods.belief.records import join
from feint.solver.observer.model import Stage
from feint.solver.observer.sequence_form.branching import Brancher, every_state


class ProgramShapes(NamedTuple):
    stage: StageArrays
    supports: Ragged  # support -> states; the first ones are the single states
    cells: Ragged  # support -> observations
    columns: Ragged  # cell -> moves
    row: Ints  # [column] the position of its state in the support
    extents: Ints  # [0 to 2, support] how many cells, columns and states it has
    guesses: Ragged  # cell -> its undominated guesses
    next_supports: Ragged  # the next stage's `supports`
    next_support: Ints  # [observation]
    next_row: Ints  # [entry of the stage's successors] the position of its state in that support
    next_part: Ints  # [next state] as in `crossing`
    parts: int
    piece: Ints  # [next support, part] the next stage's support that is its states in that part
    within: Ragged  # next state -> the next supports that hold it
    widest: int  # of the next supports
    usual_guess: Ints  # [observation] the best guess in one of the states that can show it


def program_shapes(stages: Sequence[Stage]) -> list[ProgramShapes]:
    """Stages that are alike, between stages that are alike, share one object."""
    brancher, parts = Brancher(), {stage: state_parts(stage) for stage in set(stages)}

    @cache
    def link(stage: Stage, after: Stage | None) -> _Link:
        return _link(stage, parts[after] if after else NONE, brancher)

    @cache
    def shapes(before: Stage | None, stage: Stage, after: Stage | None) -> ProgramShapes:
        supports = link(before, stage).supports if before else every_state(stage)
        return _shapes(stage, supports, link(stage, after), brancher)

    return list(map(shapes, [None, *stages], stages, [*stages[1:], None]))


class _Link(NamedTuple):
    """What lies between two stages."""

    supports: Ragged  # of the later one, with the pieces that they have in its parts
    next_supports: Ragged  # the first of those, which the observations leave
    next_support: Ints
    next_part: Ints
    piece: Ints


def _link(stage: Stage, part: Ints, brancher: Brancher) -> _Link:
    whole, next_support = following_supports(stage, brancher)
    parts, count = int(part.max(initial=0)) + 1, whole.rows
    row = owners(whole.sizes) * parts + part[whole.items]
    pieces = Ragged.of_pairs(row, whole.items, count * parts)
    filled = np.flatnonzero(pieces.sizes)
    supports, index = join([whole, pieces.take(filled)]).intern()
    piece = np.zeros(count * parts, np.int64)
    piece[filled] = index[count:]
    return _Link(supports, whole, next_support, part, piece.reshape(count, parts))


def following_supports(stage: Stage, brancher: Brancher) -> tuple[Ragged, Ints]:
    """The next stage's supports, and each observation's."""
    whole = brancher(stage, every_state(stage))
    single = np.arange(int(stage.successors.items.max(initial=-1)) + 1)
    sizes = np.append(np.ones_like(single), whole.next_supports.sizes)
    supports, index = Ragged(offsets(sizes), np.append(single, whole.next_supports.items)).intern()
    return supports, index[len(single) + whole.next_support]


def _shapes(stage: Stage, supports: Ragged, link: _Link, brancher: Brancher) -> ProgramShapes:
    branching = brancher(stage, supports)
    move, support = branching.moves(np.arange(supports.rows))
    cell = branching.cells.find(support, stage.shows[move])
    order = np.argsort(cell, kind="stable")
    row = supports.find(support, stage.state[move]) - supports.start[support]
    usual_guess = np.empty(stage.observations, np.int64)
    usual_guess[stage.shows] = stage.payoff.argmin(axis=1)[stage.state]
    next_supports, next_support, next_states = (
        link.next_supports,
        link.next_support,
        len(link.next_part),
    )
    after = next_support[stage.shows].repeat(stage.successors.sizes)
    return ProgramShapes(
        stage=StageArrays.of(stage),
        supports=supports,
        cells=branching.cells,
        columns=Ragged(offsets(np.bincount(cell)), move[order]),
        extents=np.stack([branching.cells.sizes, np.bincount(support), supports.sizes]),
        row=row[order],
        guesses=branching.infoset_supports.guesses.take(branching.cell_support),
        next_supports=next_supports,
        next_support=next_support,
        next_row=next_supports.find(after, stage.successors.items) - next_supports.start[after],
        next_part=link.next_part,
        parts=link.piece.shape[1],
        piece=link.piece,
        within=Ragged.of_pairs(next_supports.items, owners(next_supports.sizes), next_states),
        widest=int(next_supports.sizes.max()),
        usual_guess=usual_guess,
    )
