"""Seeded episodes with a run's policies, or with others in their place."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from feint.experiments.reports.naming import STORED, UNCONVERGED, policy_name
from feint.experiments.reports.runs import Run, solution_of
from feint.experiments.reports.text import strict
from feint.experiments.runs.observer_solution import ObserverSolution
from feint.experiments.runs.solution import Solution
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import TooLargeError, suggest
from feint.solver.core.fields import Count, Schema
from feint.solver.core.places import Place
from feint.solver.files.sheets import PARQUET, plain, write_csv
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.recall import Recall
from feint.solver.observer.swarm.game import SwarmGame
from feint.tracking.folder.atomic import drafted, require_new
from feint.tracking.folder.parquet import write_table

FORMATS = (".csv", *PARQUET)
MOST_ROWS = 10_000_000
_HIDING = ["never-hide", "always-hide"]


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

    `swarm` may be another run of the game, "never-hide", "always-hide" or "uniform", and `observer`
    another run, "bayes" or "uniform". In a concealment game, `player` and `opponent` take any form
    that `evaluate` does. "never-hide" and "always-hide" keep the routes of the run's own policy.
    """
    return simulate_at(Place("simulate"), solution_of(run), settings)


def simulate_at(place: Place, solution: Solution, settings: Mapping[str, Any]) -> Simulation:
    match, observed = Match.read(settings, place), isinstance(solution, ObserverSolution)
    roles, others = (("player", "opponent"), ("swarm", "observer"))[:: -1 if observed else 1]
    for role in others:
        if getattr(match, role) is not None:
            raise (place / role).error(
                f"this game has no {role}; its sides are {' and '.join(roles)}"
            )
    given: dict[str, Any] = {
        role: STORED if (policy := getattr(match, role)) is None else policy for role in roles
    }
    named = {role: policy_name(solution, policy) for role, policy in given.items()}
    if isinstance(solution, ObserverSolution):
        _require_room(match.episodes, solution.size["stages"])
        swarm, observer = given.values()
        (steps,) = episodes_of(solution, match.episodes, match.seed, place, swarm, [observer])
        earned = steps["payoff"].to_numpy() + steps["reward"].to_numpy()
        values = earned.reshape(match.episodes, -1).sum(axis=1)
        totals = pa.table({"episode": np.arange(match.episodes), "total": values})
        what, about, extra = "the swarm earns", f" against {solution.observer}", {}
    else:
        steps, totals, values = _concealed(solution, match, place, **given)
        what, about = f"{solution.answer.facts()['objective']} is", ""
        extra = {"win_rate": float(totals["won"].to_numpy().mean())}
    mean, ci95 = map(float, interval(values)) if np.isfinite(values).all() else (math.inf,) * 2
    sides = " against ".join(f"{role} {name}" for role, name in named.items())
    lines = [
        f"In {match.episodes:,} episodes of {sides}, {what} {mean:.6g} ± {ci95:.2g} "
        "(95% confidence).",
        *(f"The player wins {rate:.2%} of them." for rate in extra.values()),
        "The run proves that the value{} is in [{}, {}].".format(about, *solution.bounds.text()),
    ]
    if UNCONVERGED in named.values():
        lines.append("It has not converged, so its policies may be far from an equilibrium.")
    if named.get("swarm") in _HIDING:
        lines.append(
            f"{named['swarm']} keeps the run's routes, which were chosen for the run's own hiding. "
            "To see what hiding buys, solve the game again with hide 0 on every edge."
        )
    facts = {"game": solution.game.name, **named, "seed": match.seed, **extra}
    if warnings := solution.summary().get("warnings"):
        facts, lines = {"warnings": warnings, **facts}, [*warnings, *lines]
    return Simulation(mean, ci95, plain(steps), totals, facts, lines)


def interval(values: Floats) -> tuple[Floats, Floats]:
    """The mean over the first axis, and the half-width of Student's 95% confidence interval."""
    from scipy.special import stdtrit

    error = values.std(axis=0, ddof=1) / math.sqrt(len(values))
    return values.mean(axis=0), stdtrit(len(values) - 1, 0.975) * error


def _require_room(episodes: int, steps: float) -> None:
    if episodes * steps > MOST_ROWS:
        raise TooLargeError(
            f"{episodes:,} episodes of {steps:.4g} steps pass the limit of {MOST_ROWS:,} rows; ask "
            "for fewer"
        )


def episodes_of(
    solution: ObserverSolution,
    episodes: int,
    seed: int,
    place: Place,
    swarm: Any = STORED,
    watchers: Sequence[Any] = (STORED,),
    stages: int = 0,
) -> list[pa.Table]:
    """The steps of the same episodes for each observer. Policies are as the user names them."""
    from feint.solver.observer.policies import episodes as observed
    from feint.solver.observer.policies import observers, swarms

    assert isinstance(solution.game, ObserverGame)
    model = solution.game.model
    baselines = ["uniform", *_HIDING * isinstance(solution.game, SwarmGame)]
    size = len(model.stages), episodes

    def watching(observer: Any) -> observers.Observer:
        if observer == "bayes":
            return observers.BayesObserver(model, episodes)
        if observer == "uniform":
            return observers.uniform_observer
        run = _owner(solution, observer, ["bayes", "uniform"], place / "observer")
        return observers.stored_observer(run.tables, Recall.parse(run.observer), *size)

    if swarm not in baselines:
        run = _owner(solution, swarm, baselines, place / "swarm")
        mover = swarms.stored_swarm(run.tables, Recall.parse(run.observer), *size)
    elif swarm in _HIDING:
        mover = swarms.NaiveSwarm(model, solution.tables, hide=swarm == "always-hide")
    else:
        mover = swarms.UniformSwarm()
    return observed.play(model, mover, list(map(watching, watchers)), episodes, seed, stages)


def _owner(
    own: ObserverSolution, given: Any, baselines: list[str], place: Place
) -> ObserverSolution:
    """The solution whose policy is meant."""
    if given == STORED:
        return own
    if isinstance(given, str) and not Path(given).is_dir():
        remedy = suggest(given, [STORED, *baselines])
        raise place.error(f"{given!r} is neither a run folder nor a policy's name; {remedy}")
    other = solution_of(given)
    if not isinstance(other, ObserverSolution) or other.game.fingerprint != own.game.fingerprint:
        raise place.error("that run is of another game; give one that differs only in its settings")
    return other


def _concealed(
    solution: Solution, match: Match, place: Place, player: Any, opponent: Any
) -> tuple[pa.Table, pa.Table, Floats]:
    from feint.experiments.studies.policies import PolicyReader
    from feint.solver.concealment.policies.episodes import record

    read = PolicyReader(solution, "simulate")
    play = read.play(
        read.player(player, place / "player"),
        read.opponent(opponent, place / "opponent"),
    )
    _require_room(match.episodes, 1 + play.whole_steps)
    steps, totals = record(play, match.episodes, match.seed)
    lost = ~totals["won"].to_numpy()
    return steps, totals, totals["score"].to_numpy() + (read.game.alpha or 0) * lost
