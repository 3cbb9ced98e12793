"""A growing linear program as a list of entries, and its solution by HiGHS."""

import time
import weakref
from typing import Any, NamedTuple

import highspy
import numpy as np

from feint.solver.core import highs
from feint.solver.core.arrays import Floats, Ints, offsets
from feint.solver.core.errors import SolverError

# What a program counts. OPEN is the first entry that is in no row and column yet, DENSE is 1 while
# a tableau solves it, and SENT counts the entries that HiGHS has.
ROWS, COLUMNS, ENTRIES, OPEN, DENSE, SENT = range(6)
# Programs are well scaled and solved many times over, so HiGHS's set-up is kept short.
_QUICK: dict[str, str | float] = {
    "presolve": "off",
    "simplex_scale_strategy": 0,
    "simplex_unscaled_solution_strategy": 0,
    "simplex_dual_edge_weight_strategy": 0,
    "rebuild_refactor_solution_error_tolerance": 0.0,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "simplex_iteration_limit": 100_000,
}
OPTIONS = [_QUICK, {}]  # a second try has HiGHS's own safeguards
# By address, for as long as a program is in use.
_PROGRAMS: dict[int, "SparseProgram"] = {}
_SOLVERS: dict[int, highspy.Highs] = {}


class SparseProgram(NamedTuple):
    """Maximise gain·x with Ax ≤ bound and x ≥ 0. Entries are in the order they were added."""

    tally: Ints
    gain: Floats
    bound: Floats
    row: Ints  # [entry]
    column: Ints
    coefficient: Floats
    x: Floats
    dual: Floats
    deadline: Floats  # one time on the clock of time.perf_counter; at 0, every solve fails at once
    address: int  # by which compiled code names it to `solve_with_highs`

    @classmethod
    def with_room(cls, lines: int, entries: int, deadline: Floats) -> "SparseProgram":
        """For `lines` rows and as many columns. Room that is never used takes no memory."""
        gain, bound, x, dual = (np.empty(lines) for _ in range(4))
        program = cls(
            tally=np.zeros(SENT + 1, np.int64),
            gain=gain,
            bound=bound,
            row=np.empty(entries, np.int32),
            column=np.empty(entries, np.int32),
            coefficient=np.empty(entries),
            x=x,
            dual=dual,
            deadline=deadline,
            address=x.ctypes.data,
        )
        _PROGRAMS[program.address] = program
        in_use = program._replace(tally=program.tally.view())  # a view that only the caller holds
        weakref.finalize(in_use.tally, _forget, program.address)
        return in_use


def _forget(address: int) -> None:
    _SOLVERS.pop(address, None)
    del _PROGRAMS[address]


def solve_with_highs(address: int) -> bool:
    """Whether an optimum was found. HiGHS goes on from its last basis while the program grows."""
    program = _PROGRAMS[address]
    rows, columns = program.tally[ROWS], program.tally[COLUMNS]
    for options in OPTIONS:
        if (seconds := program.deadline[0] - time.perf_counter()) <= 0:
            break
        if not program.tally[SENT]:
            _SOLVERS[address] = highs.new_solver(solver="simplex", **options)
            _SOLVERS[address].changeObjectiveSense(highspy.ObjSense.kMaximize)
        solver = _SOLVERS[address]
        try:
            _send(solver, program)
            solver.setOptionValue("time_limit", solver.getRunTime() + seconds)
            x, dual = highs.solve(solver)
        except SolverError:
            program.tally[SENT] = 0
        else:
            program.x[:columns], program.dual[:rows] = x.clip(0), dual.clip(0)
            return True
    return False


def _send(solver: highspy.Highs, program: SparseProgram) -> None:
    """Add the new columns with their entries in old rows, then the new rows, and set all bounds."""
    new = slice(program.tally[SENT], program.tally[ENTRIES])
    row, column, value = program.row[new], program.column[new], program.coefficient[new]
    had_rows, had_columns = solver.getNumRow(), solver.getNumCol()
    gain, bound = program.gain[had_columns : program.tally[COLUMNS]], program.bound
    rows, old, zero = program.tally[ROWS], row < had_rows, np.zeros(len(gain))

    def lines(line: Ints, index: Ints, value: Floats, count: int) -> tuple[Any, ...]:
        order, start = np.argsort(line, kind="stable"), offsets(np.bincount(line, minlength=count))
        return len(order), start[:-1].astype(np.int32), index[order], value[order]

    entries = lines(column[old] - had_columns, row[old], value[old], len(gain))
    highs.require(solver.addCols(len(gain), gain, zero, zero + np.inf, *entries), "columns")
    entries = lines(row[~old] - had_rows, column[~old], value[~old], rows - had_rows)
    low = np.full(rows, -np.inf)
    added = solver.addRows(rows - had_rows, low[had_rows:], bound[had_rows:rows], *entries)
    highs.require(added, "rows")
    solver.changeRowsBounds(rows, np.arange(rows, dtype=np.int32), low, bound[:rows])  # type: ignore[attr-defined]
    program.tally[SENT] = program.tally[ENTRIES]
