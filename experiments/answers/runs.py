"""Taking a run as a solution or as its folder."""

from os import PathLike

from feint.experiments.kinds import open_run
from feint.experiments.solution import Solution
from feint.solver.errors import InputError

Run = Solution | str | PathLike[str]


def solution_of(run: Run) -> Solution:
    if not isinstance(run, Solution | str | PathLike):
        raise InputError(f"{run!r} is not a run; give what feint.solve returned, or a run folder")
    return run if isinstance(run, Solution) else open_run(run)
