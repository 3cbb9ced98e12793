"""Taking a run as a solution or as its folder."""

from os import PathLike
from pathlib import Path

from feint.experiments.runs.kinds import open_run
from feint.experiments.runs.solution import Solution
from feint.experiments.studies.report import SUMMARY
from feint.experiments.sweeps.record import is_sweep
from feint.solver.core.errors import InputError, listing
from feint.tracking.folder.claims import MANIFEST

Run = Solution | str | PathLike[str]
PLAN, PLAN_RUN = "plan.json", "run"  # in the folder that `feint place` writes


def solution_of(run: Run) -> Solution:
    if isinstance(run, Solution):
        return run
    if not isinstance(run, str | PathLike):
        raise InputError(f"{run!r} is not a run; give what feint.solve returned, or a run folder")
    path = Path(run)
    if is_sweep(path):
        raise InputError(f"{path} is a sweep's folder; give one of the runs in {path / 'trials'}")
    if (path / PLAN).is_file() and not (path / MANIFEST).exists():
        raise InputError(f"{path} is a sensor plan's folder; give its run, {path / PLAN_RUN}")
    if (path / SUMMARY).is_file() and not (path / MANIFEST).exists():
        tables = sorted(file.name for file in path.glob("*.parquet"))
        learned = f", with --player {path} to play or report what was learned"
        raise InputError(
            f"{path} is not a run: `feint learn`, `evaluate` or `detect` wrote it, and its results "
            f"are in {listing([SUMMARY, *tables])}; give the folder that `feint solve` printed"
            + learned
            * ("learned_policy.parquet" in tables)
        )
    return open_run(path)
