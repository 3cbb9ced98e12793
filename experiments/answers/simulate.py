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

from feint.experiments.answers.outputs import drafted, require_new
from feint.experiments.answers.runs import Run, solution_of
from feint.experiments.answers.text import strict
from feint.experiments.observer import ObserverSolution
from feint.experiments.solution import Solution
from feint.solver.arrays import Floats
from feint.solver.episodes.observed import BayesObserver, Board, Observer, UniformObserver, play
from feint.solver.episodes.swarms import StoredSwarm, Swarm, naive_swarm, uniform_swarm
from feint.solver.errors import TooLargeError, suggest
from feint.solver.files.fields import Count, Schema
from feint.solver.files.places import Place
from feint.solver.files.sheets import PARQUET, plain, write_csv
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.recall import Recall
from feint.solver.swarm.game import SwarmGame
from feint.tracking.parquet import write_table

FORMATS = (".csv", *PARQUET)
MOST_ROWS = 10_000_000
STORED = "equilibrium"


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
    that `evaluate` does.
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
    named = {
        role: str(p) if isinstance(p, str | PathLike) else "given" for role, p in given.items()
    }
    if isinstance(solution, ObserverSolution):
        _require_room(match.episodes, solution.size["stages"])
        steps = episodes_of(solution, match.episodes, match.seed, place, *given.values())
        earned = steps["payoff"].to_numpy() + steps["reward"].to_numpy()
        values = earned.reshape(match.episodes, -1).sum(axis=1)
        totals = pa.table({"episode": np.arange(match.episodes), "total": values})
        what, about, extra = "the swarm earns", f" against {solution.observer}", {}
    else:
        steps, totals, values = _concealed(solution, match, place, **given)
        what, about = f"{solution.answer.facts()['objective']} is", ""
        extra = {"win_rate": float(totals["won"].to_numpy().mean())}
    mean, ci95 = interval(values)
    sides = " against ".join(f"{role} {name}" for role, name in named.items())
    lines = [
        f"In {match.episodes:,} episodes of {sides}, {what} {mean:.6g} ± {ci95:.2g} "
        "(95% confidence).",
        *(f"The player wins {rate:.2%} of them." for rate in extra.values()),
        "The run proves that the value{} is in [{}, {}].".format(about, *solution.bounds.text()),
    ]
    facts = {"game": solution.game.name, **named, "seed": match.seed, **extra}
    return Simulation(mean, ci95, plain(steps), totals, facts, lines)


def interval(values: Floats) -> tuple[float, float]:
    """The mean, and the half-width of Student's 95% confidence interval."""
    from scipy.special import stdtrit

    if not np.isfinite(values).all():
        return math.inf, math.inf
    spread = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / math.sqrt(len(values))
    return float(values.mean()), float(spread)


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
    observer: Any = STORED,
    stages: int = 0,
) -> pa.Table:
    """The steps of an observer game's episodes, for policies as the user names them."""
    game, rules = solution.game, solution.rules
    assert isinstance(game, ObserverGame)
    board, hiding = Board(game.model, rules), ["never-hide", "always-hide"]
    baselines = ["uniform", *hiding * isinstance(game, SwarmGame)]
    mover: Swarm
    if swarm not in baselines:
        owner = _owner(solution, swarm, baselines, place / "swarm")
        mover = StoredSwarm(rules, owner.tables, Recall.parse(owner.observer))
    elif swarm in hiding:
        mover = naive_swarm(game.model, rules, solution.tables, hide=swarm == "always-hide")
    else:
        mover = uniform_swarm(rules)
    guesser: Observer
    if observer == "bayes":
        guesser = BayesObserver(board, mover)
    elif observer == "uniform":
        guesser = UniformObserver(board, seed)
    else:
        owner = _owner(solution, observer, ["bayes", "uniform"], place / "observer")
        guesser = owner.observer_player(seed)
    return play(board, mover, guesser, episodes, seed, stages)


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
    from feint.experiments.concealment.policies import Policies
    from feint.solver.episodes.concealed import phases, record

    read = Policies(solution, "simulate")
    plays = phases(
        read.game,
        read.player(player, place / "player"),
        read.opponent(opponent, place / "opponent"),
    )
    _require_room(match.episodes, 1 + sum(phase.steps for phase in plays))
    steps, totals = record(plays, match.episodes, match.seed)
    lost = ~totals["won"].to_numpy()
    return steps, totals, totals["score"].to_numpy() + (read.game.alpha or 0) * lost
