"""Each kind of game's own class of solution, for fresh results and for stored ones."""

from dataclasses import fields
from os import PathLike
from pathlib import Path

from feint.experiments.runs import concealment_solution, observer_solution  # noqa: F401
from feint.experiments.runs.solution import Solution
from feint.solver.core.result import Result
from feint.tracking.folder.run import RunFolder


def as_solution(result: Result, folder: RunFolder | None = None) -> Solution:
    """A result as the solution of its family."""
    values = {field.name: getattr(result, field.name) for field in fields(Result)}
    if folder is not None:
        values |= {"run": folder.path, "mlflow_run_id": folder.manifest.mlflow_run_id}
    return next(c for c in Solution.__subclasses__() if result.game.kind in c.kinds)(**values)


def open_run(path: str | PathLike[str]) -> Solution:
    """The solution in a run folder. Its tables are read when they are first used."""
    folder = RunFolder.open(Path(path))
    return as_solution(folder.read(), folder)
