"""Runs of swarm and observer games, in tables, episodes and figures."""

from collections.abc import Callable, Mapping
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
from feint.solver.observer.policies.counted import rules_of
from feint.solver.observer.policies.digests import at_stage, conditional
from feint.solver.observer.policies.episodes import play
from feint.solver.observer.policies.filtering import BayesObserver
from feint.solver.observer.policies.hindsight import beliefs, stage_payoffs
from feint.solver.observer.policies.residue import residue, without_residue
from feint.solver.observer.policies.traffic import Traffic
from feint.solver.observer.swarm.game import SwarmGame

_EXACT_GAP = 1e-9  # relative; within it a run counts as exactly solved
_MOST_EXACT = 2_000_000  # rows of an exact walk
_BELIEFS = (
    "What the Bayes observer believes after each observation of that episode. It knows the swarm's "
    "policy and forgets nothing. A ring marks the true state."
)
_FULLEST = (
    "Of the sampled episodes with the most agents, the one with the median payoff. The figure "
    "counts agents."
)


class ObserverPresenter(Presenter):
    sides = "swarm", "observer"

    def __init__(self, solution: ObserverSolution) -> None:
        self.solution, self.game = solution, solution.game
        self.stages, self.lower = solution.size["stages"], solution.lower
        self.policies = solution.policies
        self.gap = solution.history[-1].relative_gap
        self.residue = residue(self.gap)
        self.rules = rules_of(self.game)
        self.graph = graph = self.game if isinstance(self.game, SwarmGame) else None
        self.titled = graph.titled if graph else str
        # How many short rows a step's labels are worth: they name each edge that agents are on.
        edges = min(graph.agents, max(len(x.legs) for x in graph.layers)) if graph else 0
        self.width = max(edges / 10, 1)

    @cached_property
    def _traffic(self) -> Traffic:
        assert self.graph
        return Traffic(self.graph, self._occupancy)

    @cached_property
    def _occupancy(self) -> pa.Table:
        return without_residue(self.rules, self.policies.swarm.occupancy, self.stages, self.residue)

    def _moves(self, stage: int | None = None) -> pa.Table:
        return conditional(at_stage(self._occupancy, stage), "state", "move", "occupancy")

    def _routes(self) -> pa.Table:
        return self._traffic.routes(self.residue)

    def _earnings(self) -> pa.Table:
        """The lower bound in its two parts. It is about the whole policy, residue included."""
        assert self.graph
        parts = ["the observer's error", "less the travel costs", "the swarm earns"]
        cost = Traffic(self.graph, self.policies.swarm.occupancy).cost
        return pa.table({"part": parts, "lower": [self.lower + cost, 0 - cost, self.lower]})

    def describe(self) -> list[str]:
        return self.game.describe()

    def digests(self, place: Place, stage: int | None) -> Mapping[str, Callable[[], pa.Table]]:
        observer = self.policies.observer

        def guesses() -> pa.Table:
            steps = self._sample(self.stages if stage is None else stage + 1)
            return observer.digest(at_stage(steps, stage))

        digests = {"swarm": lambda: self._moves(stage), "observer": guesses}
        if self.graph and stage is None:
            return {"earnings": self._earnings, "routes": self._routes, **digests}
        return digests

    def _sample(self, stages: int) -> pa.Table:
        """The run's own policies in play. There are fewer episodes where they are large."""
        count = int(np.clip(50_000 / self.stages / self.width, 10, 1000))
        return play(self.rules, *self.policies, count, stages, seed=0)

    def play(self, place: Place, given: Mapping[str, Any], episodes: int, seed: int) -> Episodes:
        require_room(episodes, self.stages, self.width)
        return Pairing(self.solution, self.rules, self.width, place, given).episodes(episodes, seed)

    def sections(self, place: Place, given: Mapping[str, Any]) -> list[Section]:
        swarm, observer = self.policies
        bayes, steps = BayesObserver(self.rules, swarm), self._sample(self.stages)
        return [
            *(self._flows(self.graph) if self.graph else []),
            self._errors(bayes, steps),
            *self._episode(bayes, steps),
            digest_section("The swarm's policy", "swarm", self._moves()),
            digest_section("The observer's policy", "observer", observer.digest(steps)),
        ]

    def _errors(self, bayes: BayesObserver, steps: pa.Table) -> Section:
        from feint.experiments.reports.figures.stages import OBSERVERS, error_by_stage

        most = _MOST_EXACT / self.width
        *paid, exact = stage_payoffs(bayes, self.policies.observer, steps, self.stages, most)
        errors, words = {"stage": np.arange(self.stages)}, []
        sampled = f"the mean of {len(paid[0]):,} sampled episodes, with a 95% confidence band"
        for (key, name), values, known in zip(OBSERVERS.items(), paid, exact, strict=True):
            mean, errors[f"{key}_ci95"] = interval(values)
            errors[key] = np.where(abs(mean) > 1e-12 * abs(values).max(), mean, 0)
            how = f"computed with no sampling up to stage {known - 1}, and then " * bool(known)
            how = "computed with no sampling" if known == self.stages else how + sampled
            words.append(f"The line of {name} is {how}.")
        words.append("The Bayes observer knows the swarm's policy and forgets nothing.")
        table = pa.table(errors).select(["stage", "stored", "stored_ci95", "bayes", "bayes_ci95"])
        title = "The observer's error" if self.graph else "Payoffs by stage"
        figure = error_by_stage(table, "weighted L1 error" if self.graph else "payoff")
        return Section(title, [" ".join(words)], "errors", figure, table, 0)

    def _episode(self, bayes: BayesObserver, steps: pa.Table) -> list[Section]:
        from feint.experiments.reports.figures import stages

        totals = steps["payoff"].to_numpy().reshape(-1, self.stages).sum(axis=1)
        graph = self.graph
        among = stages.fullest_episodes(graph, steps) if graph else np.arange(len(totals))
        typical = int(among[np.argsort(totals[among], kind="stable")[len(among) // 2]])
        one = plain(steps.slice(typical * self.stages, self.stages).drop_columns("episode"))
        words = _FULLEST if graph else "Of the sampled episodes, the one with the median payoff."
        figure = stages.episode(graph, one) if graph else None
        sections = [Section("One episode", [words], "episode", figure, one, 200)]
        if not graph:
            held = beliefs(bayes, one, self.stages)
            figure = stages.beliefs_over_time(held)
            sections.append(Section("Beliefs over time", [_BELIEFS], "beliefs", figure, held, 0))
        return sections

    def _flows(self, game: SwarmGame) -> list[Section]:
        from feint.experiments.reports.figures import maps

        totals = maps.captioned(game, self._traffic.by_edge())
        words = [
            "The expected agents that take each edge in an episode, and the share of them that is "
            "hidden. Pale lines are edges that the swarm uses rarely or never. The map draws only "
            "the busiest edges of a large graph; flows.csv has all that are used.",
            "These are the flows of one optimal policy. Other policies may do as well."
            if self.gap <= _EXACT_GAP
            else f"These are the flows of the run's policy, which is within a relative gap of "
            f"{self.gap:.1e} of the best. Other policies may do as well or better with quite "
            "different flows, so a flow here does not show that an edge is needed.",
        ]
        return [
            digest_section("What the swarm earns", "earnings", self._earnings()),
            Section("Flow and concealment", words, "flows", maps.flow_map(game, totals), totals),
            digest_section("Main routes", "routes", self._routes()),
        ]
