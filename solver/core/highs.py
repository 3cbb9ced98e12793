"""Linear programs on HiGHS, passed as arrays."""

from typing import NamedTuple

import highspy
import numpy as np

from feint.solver.core.arrays import Floats, Ints
from feint.solver.core.errors import SolverError


class Program(NamedTuple):
    """Maximise gain·x with floor ≤ x ≤ ceiling and low ≤ Ax ≤ high. A is stored by columns."""

    gain: Floats
    floor: Floats
    low: Floats
    high: Floats
    start: Ints
    row: Ints
    value: Floats
    ceiling: Floats | None = None


def new_solver(**options: str | float) -> highspy.Highs:
    """A silent solver on one thread. HiGHS reports a bad option only by return value."""
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    for name, value in {"output_flag": False, "threads": 1, **options}.items():
        require(solver.setOptionValue(name, value), f"the option {name}={value!r}")
    return solver


def load(solver: highspy.Highs, program: Program) -> None:
    """Replace the solver's model."""
    columns = len(program.gain)
    status = solver.passModel(
        columns,
        len(program.low),
        len(program.value),
        int(highspy.MatrixFormat.kColwise),
        int(highspy.ObjSense.kMaximize),
        0.0,
        program.gain,
        program.floor,
        np.full(columns, np.inf) if program.ceiling is None else program.ceiling,
        program.low,
        program.high,
        np.asarray(program.start, np.int32),
        np.asarray(program.row, np.int32),
        program.value,
        np.zeros(columns, np.int32),
    )
    require(status, "a linear program")


def optimum(solver: highspy.Highs) -> tuple[Floats, Floats] | None:
    """The columns' values and the rows' duals, if the last run ended at an optimum."""
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = solver.getSolution()
    return np.array(solution.col_value), np.array(solution.row_dual)


def solve(solver: highspy.Highs) -> tuple[Floats, Floats]:
    """Run to an optimum, or raise."""
    if solver.run() == highspy.HighsStatus.kError:
        # HiGHS refuses to run if the caller's own use of it gave this thread a larger pool.
        highspy.Highs.resetGlobalScheduler(True)
        solver.run()
    if (found := optimum(solver)) is None:
        raise SolverError(f"HiGHS ended a linear program with {solver.getModelStatus().name}")
    return found


def require(status: highspy.HighsStatus, what: str) -> None:
    """Raise where HiGHS only returns an error."""
    if status == highspy.HighsStatus.kError:
        raise SolverError(f"HiGHS refused {what}")
