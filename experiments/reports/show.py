"""A run's result and policies in words and small tables; several runs, a row each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from feint.experiments.reports.differences import differences
from feint.experiments.reports.naming import CAPTIONS
from feint.experiments.reports.pages import Section, Titled, fragment
from feint.experiments.reports.presenter import Presenter
from feint.experiments.reports.runs import Run, solution_of
from feint.experiments.reports.text import filled, records, table_lines
from feint.experiments.runs.solution import Solution
from feint.experiments.sweeps.record import concealment_columns, is_sweep, read_sweep, remarks
from feint.solver.core.errors import suggest
from feint.solver.core.fields import Count, Name, Schema
from feint.solver.core.places import Place
from feint.solver.files.sheets import plain
from feint.solver.observer.labels import quote
from feint.solver.observer.policies.digests import at_stage

if TYPE_CHECKING:
    import pandas as pd


class View(Schema):
    """The settings of `feint show`."""

    stage: Count | None = None
    state: Name | None = None
    table: Name | None = None
    rows: Annotated[Count, Field(ge=1)] = 20


@dataclass(frozen=True, eq=False)
class Overview:
    """Sentences and tables. `overview["swarm"]` is a whole table as a pandas data frame."""

    facts: Mapping[str, Any]
    words: list[str]
    tables: Mapping[str, pa.Table]
    rows: int | None = None  # that are printed of each table
    titled: Titled = str

    def __getitem__(self, name: str) -> "pd.DataFrame":
        if name not in self.tables:
            raise Place("show").error(f"there is no table {name!r}; {suggest(name, self.tables)}")
        return plain(self.tables[name]).to_pandas()

    def summary(self) -> dict[str, Any]:
        """The result, and every row of each table, as strict JSON values."""
        return {**self.facts, "tables": {name: records(t) for name, t in self.tables.items()}}

    def lines(self) -> list[str]:
        lines = list(self.words)
        for name, table in self.tables.items():
            lines += ["", CAPTIONS.get(name, f"{name}:")] if self.words else []
            lines += table_lines(table, self.rows, " (filter them, or raise --rows)", self.titled)
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _repr_html_(self) -> str:
        parts = (
            Section(name, [CAPTIONS.get(name, "")], table=table, rows=self.rows, titled=self.titled)
            for name, table in self.tables.items()
        )
        return fragment([Section("", self.words), *parts])


def show(*runs: Run, **settings: Any) -> Overview:
    """One run's result and policies, or the table `runs` with a row for each of several.

    A sweep's folder gives the table `trials`.

    `stage` and `state` filter the tables; in a swarm game `state` may also be a node. `table` picks
    one of them, or any table of the run folder. `rows` (20) is how many of each are printed.
    """
    return show_at(Place("show"), runs, settings)


def show_at(place: Place, runs: Sequence[Run], settings: Mapping[str, Any]) -> Overview:
    view = View.read(settings, place)
    if not runs:
        raise place.error("no run is given; give one or more")
    if len(runs) > 1 or is_sweep(runs[0]):
        for key in ("stage", "state", "table"):
            if getattr(view, key) is not None:
                raise (place / key).error("it applies to one run, and several are given; keep one")
        if len(runs) > 1:
            return _compare(list(map(solution_of, runs)))
        trials = read_sweep(Path(str(runs[0])))[2]
        return Overview({}, remarks(trials), {"trials": filled(trials)})
    solution = solution_of(runs[0])
    if view.stage is not None and view.stage >= (stages := solution.size.get("stages", 0)):
        remedy = f"they run from 0 to {stages - 1}" if stages else "this game has none; use a state"
        raise (place / "stage").error(f"there is no stage {view.stage}; {remedy}")
    presenter = solution.presenter()
    tables = _tables(solution, presenter, view, place)
    if view.state is not None:
        tables = _at_state(tables, view.state, presenter.titled, place / "state")
    facts = solution.summary()
    words = [*facts.get("warnings", ()), *opening(solution, presenter), *solution.explain()]
    return Overview(facts, list(dict.fromkeys(words)), tables, view.rows, presenter.titled)


def opening(solution: Solution, presenter: Presenter) -> list[str]:
    """The game in a few lines."""
    first, *rest = presenter.describe()
    return [f"{solution.game.name}: {first}", *rest]


def _tables(
    solution: Solution, presenter: Presenter, view: View, place: Place
) -> dict[str, pa.Table]:
    if view.table is not None and view.table in solution.tables and view.table != "values":
        return {view.table: at_stage(solution.tables[view.table], view.stage)}
    digests = presenter.digests(place, view.stage)
    if view.table is None:
        stateless = ("observer", "earnings", "routes") if view.state is not None else ()
        return {name: make() for name, make in digests.items() if name not in stateless}
    if view.table not in digests:
        remedy = suggest(view.table, dict.fromkeys([*digests, *solution.tables]))
        raise (place / "table").error(f"there is no table {view.table!r}; {remedy}")
    return {view.table: digests[view.table]()}


def _at_state(
    tables: dict[str, pa.Table], state: str, titled: Titled, place: Place
) -> dict[str, pa.Table]:
    """The rows of that state, or else of a swarm's states with agents on the node of that name."""
    if lacking := [name for name, table in tables.items() if "state" not in table.column_names]:
        raise place.error(f"the table {lacking[0]} has no states; leave one of the two out")
    known = dict.fromkeys(
        s for table in tables.values() for s in table["state"].unique().to_pylist()
    )
    node = re.compile(rf"(^|, ){re.escape(quote(state))}: \d")
    found = [x for x in known if state in (x, titled(x))]
    found = found or [x for x in known if node.search(x) or node.search(titled(x))]
    if not found:
        raise place.error(f"no row has the state {state!r}; {suggest(state, map(titled, known))}")
    return {name: table.filter(pc.field("state").isin(found)) for name, table in tables.items()}


def _compare(solutions: Sequence[Solution]) -> Overview:
    columns, rows = differences(solutions), []
    for index, solution in enumerate(solutions):
        facts = solution.summary()
        rows.append(
            {
                "run": solution.run and str(solution.run),
                "game": solution.game.name,
                **{key: column[index] for key, column in columns.items()},
                **{key: facts.get(key) for key in ("observer", "objective", "method", "status")},
                **solution.bounds._asdict(),
                "against_recall": (facts.get("against_recall") or {}).get("mean"),
                **concealment_columns(facts),
                "iterations": solution.iterations,
                "seconds": solution.build_seconds + solution.solve_seconds,
            }
        )
    keys = [key.removeprefix("set_") for key in columns if key.startswith("set_")]
    settings = [key for key in ("observer", "method") if len({row[key] for row in rows}) > 1]
    settings += [key for key in columns if not key.startswith("set_")]
    words = [
        f"The games differ in {', '.join(keys)}." if keys else "The game is the same in all.",
        f"The settings differ in {', '.join(settings)}." if settings else "The settings are alike.",
    ]
    facts = {"differences": {"game": keys, "settings": settings}}
    return Overview(facts, words, {"runs": filled(pa.Table.from_pylist(rows))})
