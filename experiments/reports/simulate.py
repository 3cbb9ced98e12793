"""Seeded episodes with a run's policies, or with others in their place."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from feint.experiments.reports.naming import STORED, UNCONVERGED, policy_name
from feint.experiments.reports.pages import Titled
from feint.experiments.reports.runs import Run, solution_of
from feint.experiments.reports.text import estimate, interval, strict
from feint.experiments.runs.solution import Solution
from feint.solver.core.fields import Count, Schema
from feint.solver.core.places import Place
from feint.solver.files.sheets import PARQUET, plain, write_csv
from feint.tracking.folder.atomic import drafted, require_new
from feint.tracking.folder.parquet import write_table

FORMATS = (".csv", *PARQUET)


class Match(Schema):
    """The settings of `feint simulate`."""

    swarm: Any = None
    observer: Any = None
    player: Any = None
    opponent: Any = None
    episodes: Annotated[Count, Field(ge=2)] = 1000
    seed: Count = 0


@dataclass(frozen=True, eq=False)
class Simulation:
    """The episodes' `steps` and `totals` as Arrow tables, and their `mean` within ± `ci95`."""

    mean: float
    ci95: float
    steps: pa.Table = field(repr=False)
    totals: pa.Table = field(repr=False)
    facts: Mapping[str, Any] = field(repr=False)
    lines: list[str] = field(repr=False)
    titled: Titled = field(default=str, repr=False)

    @property
    def exact(self) -> float | None:
        """The expectation that `mean` estimates, if a side was replaced and its cases are few."""
        return self.facts.get("exact")

    @property
    def against_bayes(self) -> Mapping[str, Any] | None:
        """The `mean`, `ci95` and `exact` of another swarm against the Bayes observer."""
        return self.facts.get("against_bayes")

    def summary(self) -> dict[str, Any]:
        """The result as strict JSON values."""
        figures = {"episodes": len(self.totals), "mean": self.mean, "ci95": self.ci95}
        return strict({**self.facts, **figures}.items())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the steps to a new CSV or Parquet file."""
        require_new(target := Path(path), FORMATS)
        with drafted(target) as draft, draft.open("wb") as file:
            if draft.suffix in PARQUET:
                write_table(file, [self.steps])
            else:
                write_csv(self.steps, file)

    def __str__(self) -> str:
        return "\n".join(self.lines)


def simulate(run: Run, **settings: Any) -> Simulation:
    """Play `episodes` (1,000) with `seed`. Each side plays the run's policy unless it is named.

    `swarm` and `observer` may each be a function, a table, or a run of this or a neighbouring game.
    The functions are `swarm(stage, state)` and `observer(stage, observation)`. The baselines are
    "shortest-path", "never-hide", "always-hide" and "uniform" for the swarm, and "bayes" and
    "uniform" for the observer. In a concealment game, `player` and `opponent` take any form that
    `evaluate` does.
    """
    return simulate_at(Place("simulate"), solution_of(run), settings)


def simulate_at(place: Place, solution: Solution, settings: Mapping[str, Any]) -> Simulation:
    match, presenter = Match.read(settings, place), solution.presenter()
    roles = presenter.sides
    for role in ("swarm", "observer", "player", "opponent"):
        if role not in roles and getattr(match, role) is not None:
            raise (place / role).error(
                f"this game has no {role}; its sides are {' and '.join(roles)}"
            )
    given: dict[str, Any] = {
        role: STORED if (policy := getattr(match, role)) is None else policy for role in roles
    }
    named = {role: policy_name(solution, policy) for role, policy in given.items()}
    played = presenter.play(place, given, match.episodes, match.seed)
    values, extra = played.values, {} if played.win_rate is None else {"win_rate": played.win_rate}
    mean, ci95 = map(float, interval(values)) if np.isfinite(values).all() else (math.inf,) * 2
    sides = " against ".join(f"{role} {name}" for role, name in named.items())
    lines = [
        f"In {match.episodes:,} episodes of {sides}, {played.quantity} {estimate(mean, ci95)}.",
        *played.findings,
        *(f"The player wins {rate:.2%} of them." for rate in extra.values()),
        "The run proves that {} is in [{}, {}].".format(played.value, *solution.bounds.text()),
    ]
    if UNCONVERGED in named.values():
        lines.append("It has not converged, so its policies may be far from an equilibrium.")
    lines += played.notes
    facts = {"game": solution.game.name, **named, "seed": match.seed, **extra, **played.facts}
    if warnings := solution.summary().get("warnings"):
        facts, lines = {"warnings": warnings, **facts}, [*warnings, *lines]
    return Simulation(
        mean, ci95, plain(played.steps), played.totals, facts, lines, presenter.titled
    )
