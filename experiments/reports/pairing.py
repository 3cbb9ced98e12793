"""The two sides of a simulation: reading them as users give them, and what their play shows."""

import math
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from feint.experiments.reports.naming import STORED
from feint.experiments.reports.presenter import Episodes
from feint.experiments.reports.runs import solution_of
from feint.experiments.reports.text import estimate, interval
from feint.experiments.runs.observer_solution import ObserverSolution
from feint.experiments.runs.solution import Solution
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import TooLargeError, listing, suggest
from feint.solver.core.places import Place
from feint.solver.files.scripts import defined_in
from feint.solver.observer.policies import baselines
from feint.solver.observer.policies.episodes import play
from feint.solver.observer.policies.exact import expectations
from feint.solver.observer.policies.filtering import Allowance, BayesObserver
from feint.solver.observer.policies.given import (
    Chooser,
    Function,
    GivenObserver,
    GivenSwarm,
    UnknownOddsError,
)
from feint.solver.observer.policies.given_table import PolicyTable
from feint.solver.observer.policies.hindsight import bayes_payoffs
from feint.solver.observer.policies.neighbours import differences, neighbour
from feint.solver.observer.policies.notation import notation_of
from feint.solver.observer.policies.policy import Observer
from feint.solver.observer.policies.rules import Rules
from feint.tracking.folder.atomic import examining

_MOST_EXACT = 300_000  # rows of an exact walk
_MOST_UNASKED = 5_000_000  # rows for a Bayes observer that the user did not ask for
_CANCELLED = 1e-13  # a total that is this share of its terms is their rounding
_BELIEVES = {
    "swarm": "It moves and hides as it planned to there, and never learns that it is wrong.",
    "observer": "It reads only the sensors that it has there, and never learns that it is wrong.",
}


class _Played(NamedTuple):
    payoffs: Floats  # [episode], as are the next two
    rewards: Floats
    totals: Floats
    exact: float | None  # the expected total


class Pairing:
    """A swarm and an observer in a run's game. Labels are `width` times as long as usual."""

    def __init__(
        self,
        run: ObserverSolution,
        rules: Rules,
        width: float,
        place: Place,
        given: Mapping[str, Any],
    ) -> None:
        self.run, self.rules, self.width, self.notes = run, rules, width, list[str]()
        self.stages, own = run.size["stages"], run.policies
        swarms = {STORED: own.swarm, **baselines.baseline_swarms(own.swarm)}
        self.swarm = self._read("swarm", given["swarm"], swarms, place / "swarm")
        observers = {STORED: own.observer, **baselines.baseline_observers(rules, self.swarm)}
        self.observer = self._read("observer", given["observer"], observers, place / "observer")

    def _read(self, side: str, given: Any, named: Mapping[str, Any], place: Place) -> Any:
        if isinstance(given, str) and given in named:
            return named[given]
        if isinstance(given, str) and (found := re.fullmatch(r"(.+\.py)(?::(.*))?", given)):
            given = _function(found[1], found[2] or "", place)
        elif isinstance(given, str | PathLike):
            with examining(path := Path(given)):
                is_folder, exists = path.is_dir(), path.exists()
            if is_folder:
                return self._of_run(side, solution_of(path), place)
            if not exists and not path.suffix:
                raise place.error(
                    f"{str(given)!r} is not a run folder, a table, FILE.py:NAME or a policy's "
                    f"name; {suggest(str(given), named)}"
                )
        if isinstance(given, Solution):
            return self._of_run(side, given, place)
        notation = notation_of(self.run.game)
        chooser: Chooser
        if callable(given):
            chooser = Function(given, side, notation, self.run.rules, place)
        else:
            chooser = PolicyTable(given, side, notation, self.stages, place)
        return (GivenSwarm if side == "swarm" else GivenObserver)(self.rules, chooser)

    def _of_run(self, side: str, other: Solution, place: Place) -> Any:
        game = self.run.game
        if not isinstance(other, ObserverSolution) or other.game.kind != game.kind:
            raise place.error(
                f"that run's game is of the kind {other.game.kind!r}; give one of the kind "
                f"{game.kind!r}"
            )
        policy = getattr(other.policies, side)
        if other.game.fingerprint == game.fingerprint:
            return policy
        self.notes.append(
            f"The {side} was solved for another game, which differs in "
            f"{listing(differences(game, other.game))}. {_BELIEVES[side]}"
        )
        return neighbour(game, self.rules, policy, place)

    def episodes(self, count: int, seed: int) -> Episodes:
        own = self.run.policies
        steps = play(self.rules, self.swarm, self.observer, count, self.stages, seed)
        played = self._score(self.observer, steps, steps["payoff"].to_numpy())
        facts: dict[str, Any] = {}
        lines = []
        if played.exact is not None:
            facts["exact"] = played.exact
            lines.append(f"The exact expectation is {played.exact:.6g}.")
        if self.run.game.kind == "swarm" and played.rewards.any():
            lines.append(
                f"The swarm's mean is the observer's error, {played.payoffs.mean():.6g}, less "
                f"travel costs of {-played.rewards.mean():.6g}."
            )
        if isinstance(self.observer, BayesObserver):
            lines.append(
                "The Bayes observer knows this swarm's policy and forgets nothing, so no observer "
                "holds it to less."
            )
        elif self.observer is own.observer and self.swarm is not own.swarm:
            lines.append("That observer is the run's own, which does not adapt to this swarm.")
            lines.append(self._against_bayes(steps, facts))
        elif self.swarm is own.swarm and self.observer is not own.observer:
            lines.append("That swarm is the run's own, which does not adapt to this observer.")
        totals = pa.table({"episode": np.arange(count), "total": played.totals})
        value, notes = f"the value against {self.run.observer}", [*self.notes, *self.swarm.caveats]
        return Episodes(steps, totals, played.totals, "the swarm earns", value, facts, lines, notes)

    def _against_bayes(self, steps: pa.Table, facts: dict[str, Any]) -> str:
        """What the swarm is sure of, from the same episodes."""
        bayes = BayesObserver(self.rules, self.swarm, Allowance(_MOST_UNASKED / self.width))
        who = "the Bayes observer, who knows this swarm's policy and forgets nothing"
        try:
            played = self._score(bayes, steps, bayes_payoffs(bayes, steps, self.stages))
        except UnknownOddsError as error:
            return f"There is no figure against {who}. {error}."
        except TooLargeError:
            return f"It is slow to play {who}; to do so, ask for the observer bayes."
        mean, ci95 = map(float, interval(played.totals))
        facts["against_bayes"] = {"mean": mean, "ci95": ci95, "exact": played.exact}
        earned = estimate(mean, ci95) if played.exact is None else f"exactly {played.exact:.6g}"
        return f"Against {who}, it earns {earned}. No observer holds it to less."

    def _score(self, observer: Observer, steps: pa.Table, paid: Floats) -> _Played:
        terms = np.reshape([paid.ravel(), steps["reward"].to_numpy()], (2, -1, self.stages))
        payoffs, rewards = terms.sum(axis=2)
        totals = _net(payoffs + rewards, abs(terms).sum(axis=(0, 2)))
        return _Played(payoffs, rewards, totals, self._exact(observer))

    def _exact(self, observer: Observer) -> float | None:
        """The walk also meets an illegal move that is too rare for the episodes to show."""
        if (self.swarm, observer) == self.run.policies:
            return None  # the run's bounds say it
        walk = expectations(self.rules, self.swarm, observer, self.stages, _MOST_EXACT / self.width)
        try:
            terms = np.array(list(walk))
        except (TooLargeError, UnknownOddsError):
            return None
        return None if math.isnan(terms.sum()) else float(_net(terms.sum(), abs(terms).sum()))


def _net(total: Floats, size: Floats) -> Floats:
    return np.where(abs(total) <= _CANCELLED * size, 0.0, total)


def _function(file: str, name: str, place: Place) -> Any:
    defined = defined_in(file, place)
    if not callable(defined.get(name)):
        functions = [key for key, value in defined.items() if callable(value)]
        remedy = suggest(name, functions) if functions else "define one"
        problem = f"defines no function called {name!r}" if name else f"needs a name: {file}:NAME"
        raise place.error(f"{file} {problem}; {remedy}")
    return defined[name]
