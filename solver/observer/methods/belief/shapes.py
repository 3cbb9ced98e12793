"""The shapes of one stage's linear programs.

After an observation, the states that remain possible whatever came before are a *support*. A stage
has few, and every belief lies within one. The program for a support has a column for each move of
its states. A *cell* is a support with one observation, and has the columns that show it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Ints, Ragged, offsets
from feint.solver.observer.controllers.nodes import StageArrays
from feint.solver.observer.model import Stage
from feint.solver.observer.sequence_form.branching import Brancher, every_state


class ProgramShapes(NamedTuple):
    stage: StageArrays
    supports: Ragged  # support -> states; the first ones are the single states
    cells: Ragged  # support -> observations
    columns: Ragged  # cell -> moves
    row: Ints  # [column] the position of its state in the support
    guesses: Ragged  # cell -> its undominated guesses
    next_supports: Ragged  # the next stage's `supports`
    next_support: Ints  # [observation]
    usual_guess: Ints  # [observation] the best guess in one of the states that can show it


def program_shapes(stages: Sequence[Stage]) -> list[ProgramShapes]:
    """Stages that are alike, and follow stages that are alike, share one object."""
    brancher, found = Brancher(), []
    built: dict[tuple[Stage | None, Stage], ProgramShapes] = {}
    supports = every_state(stages[0])
    for before, stage in zip([None, *stages], stages, strict=False):
        if (before, stage) not in built:
            built[before, stage] = _shapes(stage, supports, brancher)
        found.append(built[before, stage])
        supports = found[-1].next_supports
    return found


def following_supports(stage: Stage, brancher: Brancher) -> tuple[Ragged, Ints]:
    """The next stage's supports, and each observation's."""
    whole = brancher(stage, every_state(stage))
    single = np.arange(int(stage.successors.items.max(initial=-1)) + 1)
    sizes = np.append(np.ones_like(single), whole.next_supports.sizes)
    supports, index = Ragged(offsets(sizes), np.append(single, whole.next_supports.items)).intern()
    return supports, index[len(single) + whole.next_support]


def _shapes(stage: Stage, supports: Ragged, brancher: Brancher) -> ProgramShapes:
    branching = brancher(stage, supports)
    move, support = branching.moves(np.arange(supports.rows))
    cell = branching.cells.find(support, stage.shows[move])
    order = np.argsort(cell, kind="stable")
    row = supports.find(support, stage.state[move]) - supports.start[support]
    usual_guess = np.empty(stage.observations, np.int64)
    usual_guess[stage.shows] = stage.payoff.argmin(axis=1)[stage.state]
    next_supports, next_support = following_supports(stage, brancher)
    return ProgramShapes(
        stage=StageArrays.of(stage),
        supports=supports,
        cells=branching.cells,
        columns=Ragged(offsets(np.bincount(cell)), move[order]),
        row=row[order],
        guesses=branching.infoset_supports.guesses.take(branching.cell_support),
        next_supports=next_supports,
        next_support=next_support,
        usual_guess=usual_guess,
    )
