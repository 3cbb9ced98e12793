"""How much the belief method has to solve and to hold."""

import itertools
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Ints
from feint.solver.observer.methods.belief.shapes import following_supports
from feint.solver.observer.model import Model, Stage
from feint.solver.observer.sequence_form.branching import Brancher, count_moves


class BeliefSize(NamedTuple):
    decisions: int  # (stage, support, state, move): the columns of one program for each support
    distinct: int  # the part of those that like stages do not share
    columns: int  # of the largest program
    bytes: int  # of the programs
    sweep: int  # the bytes of the first sweep's nodes

    def nodes(self, room: float) -> int:
        """The bytes that nodes may come to, with their layout for backups and a checkpoint's copy.

        benchmarks/fits/belief_search.py checks the total.
        """
        return max(6 * self.sweep, min(20_000 * self.sweep, int(3.5 * room)))


def belief_size(model: Model, brancher: Brancher) -> BeliefSize:
    """Counted from the stages' tables alone."""
    stages = model.stages
    pairs = list(zip([None, *stages], stages, strict=False))  # each stage, and the one before it
    columns: dict[tuple[Stage | None, Stage], Ints] = {pairs[0]: np.array([len(stages[0].reward)])}
    for before, stage in set(itertools.pairwise(stages)):
        columns[before, stage] = count_moves(stage, following_supports(before, brancher)[0])
    each = [(stage, columns[before, stage]) for before, stage in pairs]
    decisions = sum(int(moves.sum()) for _, moves in each)
    distinct = sum(int(moves.sum()) for moves in columns.values())
    largest = max(int(moves.max()) for moves in columns.values())
    # The first sweep makes a node for each support: an alpha vector, and 20 bytes or so a decision.
    sweep = 20 * decisions + sum(8 * stage.states * len(moves) for stage, moves in each)
    programs = 200 * distinct + 2000 * largest  # their shapes, and the solvers
    return BeliefSize(decisions, distinct, columns=largest, bytes=programs, sweep=sweep)
