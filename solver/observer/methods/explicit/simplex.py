"""The simplex method in decimals of so many digits that no payoff or chance is lost in a sum.

It solves the small games on which HiGHS's tolerances fail. It takes `SequenceForm.program`, whose
first basis needs no search: any pure policy of the swarm, and the best guesses against it.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from decimal import Context, Decimal, localcontext

import numpy as np
from scipy import sparse

from feint.solver.core.arrays import Floats
from feint.solver.core.highs import Program

_SPARE_DIGITS = 40
_MOST_ENTRIES = 500_000  # about 100 MB
_CONSTANT = -1  # the column of the right-hand sides
_ZERO = Decimal(0)
_Row = dict[int, Decimal]


class TooDenseError(Exception):
    """The tableau has outgrown its memory."""


class Tableau:
    """Row i says that basic[i] + Σ row[j]·x[j] = row[_CONSTANT]; the objective is such a row too.

    The slack of the program's row i is the variable `columns + i`.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.columns = program, len(program.gain)
        sizes = np.abs(np.concatenate([program.gain, program.value, program.high]))
        digits = _SPARE_DIGITS + 2 * int(np.ptp(np.log10(sizes[sizes > 0])))
        self.context, self.noise = Context(2 * digits), Decimal(10) ** -digits
        shape = len(program.high), self.columns
        matrix = sparse.csc_array((program.value, program.row, program.start), shape).tolil()
        self.rows = [
            _row([*columns, _CONSTANT], [*values, high])
            for columns, values, high in zip(matrix.rows, matrix.data, program.high, strict=True)
        ]
        self.basic = list(range(self.columns, self.columns + len(self.rows)))
        self.objective = _row(list(range(self.columns)), list(-program.gain))
        self.rows_with: dict[int, set[int]] = defaultdict(set)  # column -> rows that may have it
        for i, row in enumerate(self.rows):
            for j in row:
                self.rows_with[j].add(i)

    def solve(self, patience: float) -> Iterator[None]:
        """Pivot to an optimum, and yield about every `patience` seconds."""
        pivots, done = self._pivots(), False
        while not done:
            if sum(map(len, self.rows)) > _MOST_ENTRIES:
                raise TooDenseError
            deadline, done = time.perf_counter() + patience, True
            with localcontext(self.context):
                for row, column in pivots:
                    self._pivot(row, column)
                    if time.perf_counter() > deadline:
                        done = False
                        break
            yield None

    def optimum(self) -> tuple[Floats, Floats]:
        """The columns' values, with 0 for free ones, and the inequalities' duals."""
        values = np.zeros(self.columns + len(self.rows))
        values[self.basic] = [row.get(_CONSTANT, 0) for row in self.rows]
        duals = [self.objective.get(self.columns + i, 0) for i in range(len(self.rows))]
        return values[: self.columns], np.array(duals, float)

    def _pivots(self) -> Iterator[tuple[int, int]]:
        """The row and column of each pivot: to the first basis, and from there to an optimum."""
        program, rows = self.program, self.rows
        for i in np.flatnonzero(program.low == program.high).tolist():  # a move at each node
            moves = [j for j, entry in rows[i].items() if j != _CONSTANT and entry > 0]
            yield i, max(moves, key=lambda j: (program.row[program.start[j]] == i, program.gain[j]))
        for j in np.flatnonzero(program.floor < 0).tolist():  # a guess at each information set
            yield (i := self._leaving(j)), j
            rows[i].clear()  # a free variable never leaves
        stuck = 0  # pivots since the objective rose; Bland's rule then rules out a cycle
        while better := [j for j, cost in self.objective.items() if j != _CONSTANT and cost < 0]:
            j = min(better) if stuck > len(rows) else min(better, key=self.objective.__getitem__)
            i = self._leaving(j)
            stuck = 0 if _CONSTANT in rows[i] else stuck + 1
            yield i, j

    def _leaving(self, column: int) -> int:
        """The row that first stops a variable from rising."""
        return min(
            (row.get(_CONSTANT, _ZERO) / row[column], self.basic[i], i)
            for i in self.rows_with[column]
            if (row := self.rows[i]).get(column, _ZERO) > 0
        )[2]

    def _pivot(self, index: int, column: int) -> None:
        row, leaving = self.rows[index], self.basic[index]
        if leaving < self.columns or self.program.low[leaving - self.columns] == -np.inf:
            row[leaving] = Decimal(1)  # an equation has no slack
        scale, self.basic[index] = row.pop(column), column
        changed = {index, *(i for i in self.rows_with.pop(column) if column in self.rows[i])}
        for j in row:
            row[j] /= scale
            self.rows_with[j] |= changed
        for other in (self.objective, *(self.rows[i] for i in changed)):
            if (factor := other.pop(column, None)) is None:
                continue
            for j, entry in row.items():
                before = other.get(j, _ZERO)
                after = other[j] = before - factor * entry
                if abs(after) <= self.noise * abs(before):
                    del other[j]


def _row(columns: list[int], values: list[float]) -> _Row:
    return {j: Decimal(value) for j, value in zip(columns, values, strict=True) if value}
