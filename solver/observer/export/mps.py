"""An observer game's linear program as an MPS file. Its maximum is the value of the game."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse

from feint.solver.core.highs import Program
from feint.solver.observer.model import Model
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.programs import game_program

_PLAIN = 1e-3  # the least typical payoff that solvers take as it is


def write_mps(model: Model, graph: MemoryGraph, path: Path) -> dict[str, int]:
    """Write the program that `--method lp` solves, and return its size."""
    unit = model.unit
    unit = 1.0 if unit >= _PLAIN else 2.0 ** round(math.log2(unit))
    program = game_program(model, graph, unit)
    if unit != 1:
        program = _only_optima(program, unit)
    with path.open("w", encoding="ascii") as file:  # HiGHS's writer ignores a full disk
        file.writelines(f"{line}\n" for line in _lines(program))
    return {"variables": len(program.gain), "constraints": len(program.low)}


def _only_optima(program: Program, unit: float) -> Program:
    """A program whose maximum is `unit` times this one's, whatever a solver's tolerances.

    Solvers drop coefficients near 1e-9, and take any point for optimal if the objective is that
    small. So the rows stay in units, and the dual joins them, which leaves only optima feasible:

        maximise unit·c·x  with  Ax ≤ b,  Aᵀy ≥ c,  b·y ≤ c·x
    """
    c, b = program.gain, program.high
    a = sparse.csc_array((program.value, program.row, program.start), (len(b), len(c)))
    last = [sparse.csc_array(row[None]) for row in (-c, b)]
    matrix = sparse.block_array([[a, None], [None, -a.T], last], format="csc")
    return Program(
        gain=np.append(unit * c, np.zeros(len(b))),
        floor=np.append(program.floor, np.where(program.low == b, -np.inf, 0)),
        low=np.concatenate([program.low, np.where(program.floor < 0, -c, -np.inf), [-np.inf]]),
        high=np.concatenate([b, -c, [0]]),
        start=matrix.indptr,
        row=matrix.indices,
        value=matrix.data,
    )


def _lines(program: Program) -> Iterator[str]:
    """A program whose rows are equations or upper limits, and whose columns are ≥ 0 or free."""
    yield from ("NAME        feint", "OBJSENSE", "    MAX", "ROWS", " N  Obj")
    for i, equation in enumerate(program.low == program.high):
        yield f" {'E' if equation else 'L'}  r{i}"
    yield "COLUMNS"
    rows, number = [f"r{i:<7}" for i in range(len(program.low))], lru_cache(2**16)(repr)
    for j, (first, end) in enumerate(pairwise(program.start.tolist())):
        column = f"    c{j:<7}  "
        yield f"{column}Obj       {float(program.gain[j])!r}"
        entries = program.row[first:end].tolist(), program.value[first:end].tolist()
        for i, value in zip(*entries, strict=True):
            yield f"{column}{rows[i]}  {number(value)}"
    yield "RHS"
    for i in program.high.nonzero()[0].tolist():
        yield f"    RHS       {rows[i]}  {float(program.high[i])!r}"
    yield "BOUNDS"
    yield from (f" FR BOUND     c{j}" for j in program.floor.nonzero()[0])
    yield "ENDATA"
