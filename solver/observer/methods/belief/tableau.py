"""Small linear programs that grow by rows and columns, solved on a dense simplex tableau.

    maximise gain·x   subject to   Ax ≤ bound,  x ≥ 0.

A backup solves dozens of programs with tens of rows. HiGHS takes about 250 µs for each, most of it
to set up, and this tableau a few. It is never factorised afresh, so a program on which it fails, or
that outgrows it, goes to HiGHS. No bound rests on either.

Column j is the variable 2j, and the slack of row i is 2i + 1. The tableau T says that
basic = value − T·nonbasic, and the objective grows by reduced·nonbasic.
"""

from typing import NamedTuple

import numba
import numpy as np

from feint.solver.core.arrays import Floats, Ints, inlined, pasted
from feint.solver.observer.methods.belief.compiling import routine
from feint.solver.observer.methods.belief.sparse import (
    COLUMNS,
    DENSE,
    ENTRIES,
    OPEN,
    ROWS,
    SparseProgram,
    solve_with_highs,
)

TOLERANCE = 1e-9  # a smaller reduced gain, mass or weight counts as 0
_INFEASIBLE = 1e-12
_SMALLEST_PIVOT = 1e-9
_ZERO = 1e-14
_NUDGE = 1e-7  # breaks the ties that the simplex method could cycle on
_MOST_PHASES = 8


class DenseProgram(NamedTuple):
    sparse: SparseProgram
    table: Floats  # [basic, nonbasic]
    value: Floats  # [basic]
    reduced: Floats  # [nonbasic]
    basic: Ints
    nonbasic: Ints
    place: Ints  # [variable] its column of the table, or ~ its row
    scratch: Floats
    nonzero: Ints

    @classmethod
    def with_room(cls, sparse: SparseProgram, side: int) -> "DenseProgram":
        """The tableau holds up to `side` rows and columns."""
        return cls(
            sparse=sparse,
            table=np.empty((side, side)),
            value=np.empty(side),
            reduced=np.empty(side),
            basic=np.empty(side, np.int64),
            nonbasic=np.empty(side, np.int64),
            place=np.empty(2 * side, np.int64),
            scratch=np.empty((5, side)),
            nonzero=np.empty(side, np.int64),
        )


@inlined
def clear(program: DenseProgram) -> None:
    count = program.sparse.tally
    for i in range(len(count)):
        count[i] = 0
    count[DENSE] = 1


@inlined
def has_room(program: DenseProgram, lines: int, entries: int) -> bool:
    """For this many more rows, as many columns, and these entries."""
    sparse, count = program.sparse, program.sparse.tally
    enough = max(count[ROWS], count[COLUMNS]) + lines <= len(sparse.x)
    return bool(enough and count[ENTRIES] + entries <= len(sparse.coefficient))


@inlined
def put(program: DenseProgram, index: int, coefficient: float) -> None:
    """An entry of the row or column that is about to be added."""
    sparse, k = program.sparse, program.sparse.tally[ENTRIES]
    sparse.row[k] = sparse.column[k] = index
    sparse.coefficient[k] = coefficient
    sparse.tally[ENTRIES] = k + 1


@routine
def add_row(program: DenseProgram, bound: float) -> int:
    sparse, count, table = program.sparse, program.sparse.tally, program.table
    row, columns, first = count[ROWS], count[COLUMNS], count[OPEN]
    count[ROWS], count[OPEN], sparse.bound[row] = row + 1, count[ENTRIES], bound
    for k in range(first, count[ENTRIES]):
        sparse.row[k] = row
    count[DENSE] &= row < len(table)
    if count[DENSE]:
        new = table[row]
        for j in range(columns):
            new[j] = 0
        for k in range(first, count[ENTRIES]):
            place, coefficient = program.place[2 * sparse.column[k]], sparse.coefficient[k]
            if place >= 0:
                new[place] += coefficient
            else:
                subtract(new, coefficient, table[~place], columns)
                bound -= coefficient * program.value[~place]
        program.value[row], program.basic[row] = bound, 2 * row + 1
        program.place[2 * row + 1] = ~row
    return int(row)


@routine
def add_column(program: DenseProgram, gain: float) -> int:
    sparse, count, table = program.sparse, program.sparse.tally, program.table
    column, rows, first = count[COLUMNS], count[ROWS], count[OPEN]
    count[COLUMNS], count[OPEN], sparse.gain[column] = column + 1, count[ENTRIES], gain
    for k in range(first, count[ENTRIES]):
        sparse.column[k] = column
    count[DENSE] &= column < len(table)
    if count[DENSE]:
        for i in range(rows):
            table[i, column] = 0
        for k in range(first, count[ENTRIES]):
            place, coefficient = program.place[2 * sparse.row[k] + 1], sparse.coefficient[k]
            if place < 0:
                table[~place, column] += coefficient
            else:
                for i in range(rows):
                    table[i, column] += coefficient * table[i, place]
                gain += coefficient * program.reduced[place]
        program.reduced[column], program.nonbasic[column] = gain, 2 * column
        program.place[2 * column] = column
    return int(column)


@inlined
def set_bound(program: DenseProgram, row: int, bound: float) -> None:
    change, program.sparse.bound[row] = bound - program.sparse.bound[row], bound
    if program.sparse.tally[DENSE]:
        place = program.place[2 * row + 1]
        if place < 0:
            program.value[~place] += change
        else:
            for i in range(program.sparse.tally[ROWS]):
                program.value[i] += change * program.table[i, place]


@routine
def solve(program: DenseProgram) -> bool:
    """Whether an optimum was found. It is then in `sparse.x` and `sparse.dual`."""
    sparse, count = program.sparse, program.sparse.tally
    if sparse.deadline[0] == 0:
        return False
    count[DENSE] = count[DENSE] and _optimise(program)
    if not count[DENSE]:
        return bool(_ask_highs(sparse.address))
    for j in range(count[COLUMNS]):
        place = program.place[2 * j]
        sparse.x[j] = max(program.value[~place], 0.0) if place < 0 else 0.0
    for i in range(count[ROWS]):
        place = program.place[2 * i + 1]
        sparse.dual[i] = max(-program.reduced[place], 0.0) if place >= 0 else 0.0
    return True


@numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)  # type: ignore[untyped-decorator]
def _ask_highs(address: int) -> bool:
    with numba.objmode(solved="boolean"):
        solved = solve_with_highs(address)
    return solved  # noqa: RET504


@pasted
def _optimise(program: DenseProgram) -> bool:
    """The dual simplex method while a value is negative, and else the primal one.

    Each works on nudged numbers, so it can leave a little for the other to do.
    """
    rows, columns = program.sparse.tally[ROWS], program.sparse.tally[COLUMNS]
    value, reduced, table = program.value, program.reduced, program.table
    slack, direction, weight = program.scratch[0], program.scratch[1], program.scratch[2]
    nudge, pivots_left = _NUDGE, 100 + 20 * (rows + columns)
    for phase in range(_MOST_PHASES):
        if phase % 2 == 0:
            for i in range(rows):
                weight[i] = 1
            row = _steepest(value, -1.0, weight, rows, _INFEASIBLE)
            for j in range(columns if row >= 0 else 0):
                slack[j] = max(-reduced[j], 0.0) + nudge * _jitter(j)
            while row >= 0:
                for j in range(columns):
                    direction[j] = -table[row, j]
                column = _ratio_test(slack, direction, columns, 0.01 * nudge)
                pivots_left -= 1
                if column < 0 and value[row] > -TOLERANCE:  # only rounding keeps it below 0
                    value[row] = 0
                elif column < 0 or pivots_left < 0:
                    return False
                else:
                    for i in range(rows):
                        direction[i] = table[i, column]
                    _reweigh(weight, direction, row, rows)
                    _pivot(program, row, column, direction)
                row = _steepest(value, -1.0, weight, rows, _INFEASIBLE)
        else:
            for j in range(columns):
                weight[j] = 1
            column = _steepest(reduced, 1.0, weight, columns, TOLERANCE)
            if column < 0:
                return True
            for i in range(rows):
                slack[i] = max(value[i], 0.0) + nudge * _jitter(i)
            while column >= 0:
                for i in range(rows):
                    direction[i] = table[i, column]
                row = _ratio_test(slack, direction, rows, 0.01 * nudge)
                pivots_left -= 1
                if row < 0 or pivots_left < 0:
                    return False
                _reweigh(weight, table[row], column, columns)
                _pivot(program, row, column, direction)
                column = _steepest(reduced, 1.0, weight, columns, TOLERANCE)
            nudge *= 0.03
    return False


@inlined
def _jitter(i: int) -> float:
    """From 1 to 2."""
    return 1 + (i * 40503 & 65535) / 65536


@inlined
def _steepest(values: Floats, sign: float, weight: Floats, count: int, least: float) -> int:
    """Devex pricing: of the signed values above `least`, the greatest for its weight, or -1."""
    best, score, scale = -1, 0.0, 1.0
    for i in range(count):
        size = sign * values[i]
        if size > least and size * size * scale > score * weight[i]:
            best, score, scale = i, size * size, weight[i]
    return best


@inlined
def _reweigh(weight: Floats, line: Floats, pivot: int, count: int) -> None:
    entering = weight[pivot] / (line[pivot] * line[pivot])
    for i in range(count):
        other = line[i] * line[i] * entering
        weight[i] = other if other > weight[i] else weight[i]
    weight[pivot] = max(entering, 1.0)


@inlined
def _ratio_test(slack: Floats, direction: Floats, count: int, allowance: float) -> int:
    """Harris's: the largest pivot among the slacks that run out about first. Takes the step."""
    furthest, best, largest = np.inf, -1, _SMALLEST_PIVOT
    for i in range(count):
        if direction[i] > _SMALLEST_PIVOT and slack[i] + allowance < furthest * direction[i]:
            furthest = max(slack[i] + allowance, 0.0) / direction[i]
    for i in range(count):
        if direction[i] > largest and slack[i] <= furthest * direction[i]:
            best, largest = i, direction[i]
    if best >= 0:
        step = max(slack[best], allowance) / largest
        subtract(slack, step, direction, count)
        slack[best] = step
    return best


@inlined
def _pivot(program: DenseProgram, row: int, column: int, entering: Floats) -> None:
    """Exchange a basic and a nonbasic variable. `entering` is a copy of the column."""
    rows, columns = program.sparse.tally[ROWS], program.sparse.tally[COLUMNS]
    table, value, line, nonzero = program.table, program.value, program.scratch[3], program.nonzero
    scale, table[row, column], used = 1 / entering[row], 1.0, 0
    for j in range(columns):
        entry = table[row, j] * scale
        table[row, j] = line[j] = entry if abs(entry) > _ZERO else 0.0
    for j in range(columns):
        nonzero[used] = j
        used += line[j] != 0
    value[row] *= scale
    for i in range(rows):
        factor = entering[i]
        if factor != 0 and i != row:
            other = table[i]
            other[column] = 0
            value[i] -= factor * value[row]
            if abs(factor) < _ZERO:
                continue
            if 4 * used < columns:
                for k in range(used):
                    at = np.uint64(nonzero[k])
                    other[at] -= factor * line[at]
            else:
                subtract(other, factor, line, columns)
    factor, program.reduced[column] = program.reduced[column], 0.0
    subtract(program.reduced, factor, line, columns)
    leaving, entered = program.basic[row], program.nonbasic[column]
    program.basic[row], program.nonbasic[column] = entered, leaving
    program.place[entered], program.place[leaving] = ~row, column


@inlined
def subtract(total: Floats, factor: float, values: Floats, count: int) -> None:
    for i in range(count):
        total[i] -= factor * values[i]
