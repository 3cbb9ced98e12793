"""Runs of swarm and observer games, in tables, episodes and figures."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from feint.experiments.reports.pages import Section
from feint.experiments.reports.pairing import Pairing
from feint.experiments.reports.presenter import Episodes, Presenter, digest_section, require_room
from feint.experiments.reports.text import interval
from feint.experiments.runs.observer_solution import ObserverSolution
from feint.solver.core.places import Place
from feint.solver.files.sheets import plain
from feint.solver.observer.policies import baselines
from feint.solver.observer.policies.counted import rules_of
from feint.solver.observer.policies.digests import at_stage
from feint.solver.observer.policies.episodes import play
from feint.solver.observer.policies.policy import Observer
from feint.solver.observer.policies.traffic import Traffic
from feint.solver.observer.swarm.game import SwarmGame

_FULLEST = (
    "Of the sampled episodes with the most agents, the one with the median payoff. The figure "
    "counts agents; of a long episode it shows the start."
)


class ObserverPresenter(Presenter):
    sides = "swarm", "observer"

    def __init__(self, solution: ObserverSolution) -> None:
        self.solution, self.game = solution, solution.game
        self.stages, self.lower = solution.size["stages"], solution.lower
        self.policies = solution.policies
        self.rules = rules_of(self.game)
        self.graph = graph = self.game if isinstance(self.game, SwarmGame) else None
        # How many short rows a step's labels are worth: they name each edge that agents are on.
        edges = min(graph.agents, max(len(x.legs) for x in graph.layers)) if graph else 0
        self.width = max(edges / 10, 1)

    @cached_property
    def _traffic(self) -> Traffic:
        assert self.graph
        return Traffic(self.graph, self.policies.swarm.occupancy)

    def _earnings(self) -> pa.Table:
        """The lower bound in its two parts."""
        parts = ["the observer's error", "less the travel costs", "the swarm earns"]
        cost = self._traffic.cost
        return pa.table({"part": parts, "lower": [self.lower + cost, 0 - cost, self.lower]})

    def describe(self) -> list[str]:
        return self.game.describe()

    def digests(self, place: Place, stage: int | None) -> Mapping[str, Callable[[], pa.Table]]:
        swarm, observer = self.policies

        def guesses() -> pa.Table:
            (steps,) = self._sample([observer], self.stages if stage is None else stage + 1)
            return observer.digest(at_stage(steps, stage))

        digests = {"swarm": lambda: swarm.digest(stage), "observer": guesses}
        if self.graph and stage is None:
            return {"earnings": self._earnings, "routes": lambda: self._traffic.routes(), **digests}
        return digests

    def _sample(self, observers: Sequence[Observer], stages: int) -> list[pa.Table]:
        """The run's swarm against each observer. There are fewer episodes where they are large."""
        count = int(np.clip(50_000 / self.stages / self.width, 10, 1000))
        return play(self.rules, self.policies.swarm, observers, count, stages, seed=0)

    def play(self, place: Place, given: Mapping[str, Any], episodes: int, seed: int) -> Episodes:
        require_room(episodes, self.stages, self.width)
        return Pairing(self.solution, self.rules, self.width, place, given).episodes(episodes, seed)

    def sections(self, place: Place, given: Mapping[str, Any]) -> list[Section]:
        swarm, observer = self.policies
        bayes = baselines.BayesObserver(self.rules, swarm)
        steps, best = self._sample([observer, bayes], self.stages)
        return [
            *(self._flows(self.graph) if self.graph else []),
            self._errors(stored=steps, bayes=best),
            self._episode(steps),
            digest_section("The swarm's policy", "swarm", swarm.digest()),
            digest_section("The observer's policy", "observer", observer.digest(steps)),
        ]

    def _errors(self, **observers: pa.Table) -> Section:
        from feint.experiments.reports.figures.stages import error_by_stage

        errors = {"stage": np.arange(self.stages)}
        for key, steps in observers.items():
            paid = steps["payoff"].to_numpy().reshape(-1, self.stages)
            errors[key], errors[f"{key}_ci95"] = interval(paid)
        words = (
            f"The mean of {len(paid):,} sampled episodes, with 95% confidence bands. The Bayes "
            "observer knows the swarm's policy and forgets nothing."
        )
        title = "The observer's error" if self.graph else "Payoffs by stage"
        figure = error_by_stage(pa.table(errors), "weighted L1 error" if self.graph else "payoff")
        return Section(title, [words], "errors", figure, pa.table(errors), 0)

    def _episode(self, steps: pa.Table) -> Section:
        from feint.experiments.reports.figures.stages import episode, fullest_episodes

        totals = steps["payoff"].to_numpy().reshape(-1, self.stages).sum(axis=1)
        graph = self.graph
        among = fullest_episodes(graph, steps) if graph else np.arange(len(totals))
        typical = int(among[np.argsort(totals[among], kind="stable")[len(among) // 2]])
        one = plain(steps.slice(typical * self.stages, self.stages).drop_columns("episode"))
        words = _FULLEST if graph else "Of the sampled episodes, the one with the median payoff."
        figure = episode(graph, one) if graph else None
        return Section("One episode", [words], "episode", figure, one, 200)

    def _flows(self, game: SwarmGame) -> list[Section]:
        from feint.experiments.reports.figures import maps

        totals = maps.captioned(game, self._traffic.by_edge())
        words = [
            "The expected agents that take each edge in an episode, and the share of them that is "
            "hidden. These are exact. Pale lines are edges that the swarm uses rarely or never."
        ]
        return [
            digest_section("What the swarm earns", "earnings", self._earnings()),
            Section("Flow and concealment", words, "flows", maps.flow_map(game, totals), totals),
            digest_section("Main routes", "routes", self._traffic.routes()),
        ]
