"""A run's result and policies in words and small tables; several runs, a row each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from feint.experiments.reports import digests
from feint.experiments.reports.naming import STORED
from feint.experiments.reports.pages import Section, fragment
from feint.experiments.reports.runs import Run, solution_of
from feint.experiments.reports.text import filled, records, table_lines
from feint.experiments.runs.concealment_solution import ConcealmentSolution
from feint.experiments.runs.observer_solution import ObserverSolution
from feint.experiments.runs.solution import Solution
from feint.experiments.sweeps.record import is_sweep, read_sweep
from feint.solver.core.errors import suggest
from feint.solver.core.fields import Count, Name, Schema
from feint.solver.core.places import Place
from feint.solver.files.sheets import plain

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
            lines += ["", digests.CAPTIONS.get(name, f"{name}:")] if self.words else []
            lines += table_lines(table, self.rows, " (filter them, or raise --rows)")
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _repr_html_(self) -> str:
        parts = (
            Section(name, [digests.CAPTIONS.get(name, "")], table=table, rows=self.rows)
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
            return Overview({}, [], {"runs": _compare(list(map(solution_of, runs)))})
        return Overview({}, [], {"trials": filled(read_sweep(Path(str(runs[0])))[2])})
    solution = solution_of(runs[0])
    if view.stage is not None and view.stage >= (stages := solution.size.get("stages", 0)):
        remedy = f"they run from 0 to {stages - 1}" if stages else "this game has none; use a state"
        raise (place / "stage").error(f"there is no stage {view.stage}; {remedy}")
    tables = _tables(solution, view, place)
    if view.state is not None:
        tables = _at_state(tables, view.state, place / "state")
    facts = solution.summary()
    words = dict.fromkeys([*facts.get("warnings", ()), *opening(solution), *solution.explain()])
    return Overview(facts, list(words), tables, view.rows)


def opening(solution: Solution) -> list[str]:
    """The game in a few lines."""
    from feint.solver.concealment.game.explain import describe

    game: Any = solution.game
    first, *rest = game.describe() if isinstance(solution, ObserverSolution) else describe(game)
    return [f"{game.name}: {first}", *rest]


def _tables(solution: Solution, view: View, place: Place) -> dict[str, pa.Table]:
    def at_stage(table: pa.Table) -> pa.Table:
        return table if view.stage is None else table.filter(pc.equal(table["stage"], view.stage))

    if view.table is not None and view.table in solution.tables and view.table != "values":
        return {view.table: at_stage(solution.tables[view.table])}
    if isinstance(solution, ConcealmentSolution):
        from feint.experiments.studies.digests import concealment_digests
        from feint.experiments.studies.policies import PolicyReader

        tables = concealment_digests(PolicyReader(solution, "show"), place)
    else:
        assert isinstance(solution, ObserverSolution)
        tables = {"swarm": digests.swarm_digest(at_stage(solution.occupancy))}
        if view.table != "swarm" and (view.state is None or view.table is not None):
            stages = 0 if view.stage is None else view.stage + 1
            (steps,) = digests.sampled_steps(solution, STORED, stages=stages)
            tables["observer"] = digests.observer_digest(at_stage(steps))
    if view.table is None:
        return tables
    if view.table not in tables:
        remedy = suggest(view.table, dict.fromkeys([*tables, *solution.tables]))
        raise (place / "table").error(f"there is no table {view.table!r}; {remedy}")
    return {view.table: tables[view.table]}


def _at_state(tables: dict[str, pa.Table], state: str, place: Place) -> dict[str, pa.Table]:
    if lacking := [name for name, table in tables.items() if "state" not in table.column_names]:
        raise place.error(f"the table {lacking[0]} has no states; leave one of the two out")
    known = dict.fromkeys(
        s for table in tables.values() for s in table["state"].unique().to_pylist()
    )
    if not (found := digests.matching_states(known, state)):
        raise place.error(f"no row has the state {state!r}; {suggest(state, known)}")
    return {name: table.filter(pc.field("state").isin(found)) for name, table in tables.items()}


def _compare(solutions: Sequence[Solution]) -> pa.Table:
    rows = []
    for solution in solutions:
        facts = solution.summary()
        rows.append(
            {
                "run": solution.run and str(solution.run),
                "game": solution.game.name,
                **{key: facts.get(key) for key in ("observer", "objective", "method", "status")},
                **solution.bounds._asdict(),
                "against_recall": (facts.get("against_recall") or {}).get("mean"),
                "warning": " ".join(facts.get("warnings", ())) or None,
                "iterations": solution.iterations,
                "seconds": solution.build_seconds + solution.solve_seconds,
            }
        )
    return filled(pa.Table.from_pylist(rows))
