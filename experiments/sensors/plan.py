"""The result of `place`: its tables, and what they mean."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from feint.experiments.reports.text import records, table_lines
from feint.experiments.runs.solution import Solution
from feint.solver.core.errors import listing
from feint.solver.core.loop import Bounds
from feint.solver.observer.placing.ledger import Chosen
from feint.solver.observer.placing.search import RANKED, SensorSearch
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.sensors import Sensor

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class SensorPlan:
    """`steps` has the interval after each sensor, and `ranking` that of every candidate.

    `game` has the plan's sensors, and `solution` is a solve of it.
    """

    status: str
    sensors: list[Sensor]
    steps: pa.Table
    ranking: pa.Table
    verdict: list[str]
    solves: int
    game: SwarmGame
    solution: Solution
    path: Path | None = None
    mlflow_run_id: str | None = None

    @property
    def bounds(self) -> Bounds:
        return Bounds(*(self.steps[end][-1].as_py() for end in Bounds._fields))

    def summary(self) -> dict[str, Any]:
        """The result as strict JSON values."""
        steps = records(self.steps)
        return {
            "game": self.game.name,
            "status": self.status,
            "sensors": [sensor.name for sensor in self.sensors],
            **{key: steps[-1][key] for key in ("lower", "upper", "floor")},
            "solves": self.solves,
            "steps": steps,
            "ranking": records(self._alone),
            "verdict": self.verdict,
            "folder": self.path and str(self.path.resolve()),
            "run": self.solution.summary()["run"],
            "mlflow_run_id": self.mlflow_run_id,
        }

    def explain(self) -> list[str]:
        def text(table: pa.Table, *keys: str, **columns: list[str]) -> pa.Table:
            pairs = zip(*(table[end].to_pylist() for end in Bounds._fields), strict=True)
            values = ["[{}, {}]".format(*Bounds(*pair).text(6)) for pair in pairs]
            return pa.table(columns | {key: table[key] for key in keys} | {"value": values})

        ranks = [
            "-".join(map(str, dict.fromkeys((row["best_rank"], row["worst_rank"]))))
            for row in self._alone.to_pylist()
        ]
        lines = [
            *table_lines(text(self.steps, "step", "sensor"), None),
            "",
            "Each candidate alone:",
            *table_lines(text(self._alone, "candidate", rank=ranks), RANKED, ", in `ranking`"),
            "",
            *self.verdict,
        ]
        if self.path:
            lines.append(f"Plan folder: {self.path} (with curve.png, map.png and the plan's run)")
        if self.mlflow_run_id:
            lines.append(f"MLflow run: {self.mlflow_run_id} (see it with `feint ui`)")
        return lines

    def plot(self) -> "Figure":
        """The value against the number of new sensors."""
        from feint.experiments.reports.figures.sensors import sensor_curve

        return sensor_curve(self.steps)

    def map(self) -> "Figure":
        """The old sensors and the new."""
        from feint.experiments.reports.figures.sensors import sensor_map

        return sensor_map(self.game, self.sensors)

    @property
    def _alone(self) -> pa.Table:
        return self.ranking.filter(np.equal(self.ranking["step"], 1))

    def __str__(self) -> str:
        return "\n".join(self.explain())


def steps_table(search: SensorSearch) -> pa.Table:
    """`floor` is a lower bound for every set of that many candidates."""
    rows = []
    for step in range(len(search.plan) + 1):
        bounds = search.ledger.bounds(Chosen(search.plan[:step]))
        name = search.candidates[search.plan[step - 1]].name if step else "(as it is)"
        floor = search.ledger.least(step, bounds.lower)[1]
        rows.append({"step": step, "sensor": name, **bounds._asdict(), "floor": floor})
    return pa.Table.from_pylist(rows)


def ranking_table(search: SensorSearch) -> pa.Table:
    """Every candidate as each step's sensor. Overlapping intervals leave a range of ranks."""
    solved, rows = {chosen for chosen, _ in search.findings}, []
    for step in range(1, max(len(search.plan), 1) + 1):
        before = search.plan[: step - 1]
        sets = {c: Chosen([*before, c]) for c in range(len(search.candidates)) if c not in before}
        found = {c: search.ledger.bounds(chosen) for c, chosen in sets.items()}
        lowers, uppers = np.sort(list(found.values()), axis=0).T
        for c in sorted(found, key=lambda c: (found[c].upper, found[c].lower)):
            rows.append(
                {
                    "step": step,
                    "candidate": search.candidates[c].name,
                    **found[c]._asdict(),
                    "best_rank": 1 + int(uppers.searchsorted(found[c].lower)),
                    "worst_rank": int(lowers.searchsorted(found[c].upper, "right")),
                    "solved": sets[c] in solved,
                    "chosen": [c] == search.plan[step - 1 : step],
                }
            )
    return pa.Table.from_pylist(rows)


def verdict(search: SensorSearch, steps: pa.Table) -> list[str]:
    """What the intervals settle, and what they leave open."""
    ledger, size, lines = search.ledger, len(search.plan), list[str]()
    bounds = [ledger.bounds(Chosen(search.plan[:step])) for step in range(size + 1)]
    alone = {x.name: ledger.bounds(Chosen([c])) for c, x in enumerate(search.candidates)}
    first, *others = sorted(alone, key=lambda name: alone[name].upper)
    if rivals := [name for name in others if alone[name].lower <= alone[first].upper]:
        tied = all(search.is_tight(alone[name]) for name in [first, *rivals])
        how = "tie" if tied else "have intervals that overlap too much to tell them apart"
        lines.append(f"As the best single sensor, {len(rivals) + 1:,} candidates {how}.")
    if not size:
        return lines
    floor, upper = steps["floor"][-1].as_py(), bounds[-1].upper
    sets = f"No set of {size} of the {len(search.candidates):,} candidates"
    if search.is_tight(Bounds(floor, upper)):
        lines.append(f"{sets} does better than this plan, to within the gap.")
    elif math.isfinite(floor):
        least, by = Bounds(floor, upper - floor).text(6)
        lines.append(
            f"{sets} holds the swarm under {least}, so none beats this plan by more than {by}."
        )
        tried = {x for x, _ in search.findings if len(x) == size} - {Chosen(search.plan)}
        if close := sum(ledger.lower(x) < search.cutoff(upper) for x in tried):
            lines.append(
                f"Of the sets that were solved, {close + 1} have intervals that overlap too much "
                "to tell them apart. The plan is the one with the least upper bound."
            )
    if Chosen(search.plan) != search.greedy:
        greedy = "[{}, {}]".format(*ledger.bounds(search.greedy).text(6))
        lines.append(f"Always adding the best next sensor would give {greedy}.")
    if idle := [str(k) for k in range(1, size + 1) if bounds[k].upper >= bounds[k - 1].lower]:
        lines.append(
            f"No gain over the step before is proven at step{'s' * (len(idle) > 1)} "
            f"{listing(idle)}."
        )
    return lines
