"""A log's impossible steps, all at once: as a table, and as an error that lists them."""

import tempfile
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from feint.solver.concealment.game.estimate import Dropped
from feint.solver.core.arrays import Flags, Ints
from feint.solver.core.errors import InputError
from feint.solver.core.places import FlagPlace, Place
from feint.solver.core.units import plural
from feint.solver.files.rows import Rows
from feint.solver.files.sheets import write_csv

_MOST_LISTED = 30


class Fault(NamedTuple):
    """One way in which rows can be wrong. Rows that agree in `keys` have the same `problem`."""

    rows: Rows
    wrong: Flags
    keys: tuple[Ints, ...]
    problem: Callable[[int], str]


class LogError(InputError):
    """Its arguments are the lines of the message, which may quote a log's private contents."""

    headline = ""  # quotes nothing, and so may be stored or sent to MLflow

    @classmethod
    def of(cls, headline: str, *lines: str) -> "LogError":
        error = cls(*(lines or [headline]))
        error.headline = headline
        return error

    def __str__(self) -> str:
        return " ".join(self.args)


def impossible_steps(faults: Sequence[Fault]) -> pa.Table:
    """The `place`, `run` and `problem` of each impossible step, in the order of the file."""
    rows, problems = faults[0].rows, dict[int, str]()
    for _, wrong, keys, problem in faults:
        known: dict[tuple[int, ...], str] = {}
        for row, *key in np.column_stack([np.arange(rows.count), *keys])[wrong].tolist():
            if tuple(key) not in known:
                known[tuple(key)] = problem(row)
            problems.setdefault(row, known[tuple(key)])
    listed, blank = sorted(problems), rows.blank("run")
    columns = {
        "place": [str(rows.place(row)) for row in listed],
        "run": [None if blank[row] else rows.name("run", row) for row in listed],
        "problem": [problems[row] for row in listed],
    }
    return pa.table(columns, pa.schema((name, pa.string()) for name in columns))


def refusal(faults: Sequence[Fault], dropped: Dropped, place: Place) -> InputError:
    """Each step if they are few. Otherwise each problem once, and a file that has every step."""
    table = impossible_steps(faults)
    steps = plural(dropped.steps, "impossible step")
    lines = [
        f"{place / 'log'}: the log has {steps}, in {dropped.runs:,} of its {dropped.of:,} runs."
    ]
    if len(table) <= _MOST_LISTED:
        lines += [_line(**step) for step in table.to_pylist()]
    else:
        firsts = [(key, "first") for key in ("place", "run")]
        kinds = table.group_by("problem", use_threads=False).aggregate([*firsts, ([], "count_all")])
        kinds = kinds.rename_columns(["problem", "place", "run", "count"])
        commonest = kinds.sort_by([("count", "descending")]).slice(0, _MOST_LISTED)
        lines += [_line(**kind) for kind in commonest.to_pylist()]
        with tempfile.NamedTemporaryFile(prefix="impossible-", suffix=".csv", delete=False) as file:
            write_csv(table, file)  # type: ignore[arg-type]
        others = len(kinds) - len(commonest)
        lines.append(
            f"There are {others:,} other problems. " * bool(others)
            + f"All {len(table):,} steps are listed in {file.name}."
        )
    if dropped.runs == dropped.of:
        remedy = "No run would be left without them, so check the columns and the game's rules."
    elif isinstance(place, FlagPlace):
        remedy = "Correct the log or the game, or leave those runs out with --drop-impossible."
    else:
        remedy = (
            "Correct the log or the game, or leave those runs out by setting `drop_impossible` to "
            "true, beside `log`."
        )
    return LogError.of(f"{lines[0]} {remedy}", *lines, remedy)


def _line(place: str, run: str | None, problem: str, count: int = 1) -> str:
    more = f", and {count - 1:,} more like it" * (count > 1)
    where = place if run is None else f"{place} (run {run!r})"
    return f"- {where}{more}: {problem.rstrip('.')}" + "." * (not problem.endswith("?"))
