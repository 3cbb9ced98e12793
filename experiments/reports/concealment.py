"""Runs of concealment games, in tables, episodes and figures."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pyarrow as pa

from feint.experiments.reports.naming import STORED, policy_name
from feint.experiments.reports.pages import Section
from feint.experiments.reports.presenter import Episodes, Presenter, digest_section, require_room
from feint.experiments.runs.concealment_solution import ConcealmentSolution
from feint.experiments.studies.digests import concealment_digests, rounding_note
from feint.experiments.studies.policies import PolicyReader
from feint.solver.concealment.game.explain import describe
from feint.solver.concealment.policies.episodes import record
from feint.solver.concealment.results.bootstrap import describe_bootstrap
from feint.solver.core.errors import SolverError, TooLargeError
from feint.solver.core.places import Place

_ROC_RUNS = [1, 2, 5]
_FIRST_STATES = "The figure has room for only the first states and actions. The table has them all."


class ConcealmentPresenter(Presenter):
    sides = "player", "opponent"

    def __init__(self, solution: ConcealmentSolution) -> None:
        self.solution, self.read = solution, PolicyReader(solution, "report")

    def describe(self) -> list[str]:
        return describe(self.read.game) + rounding_note(self.solution)

    def digests(self, place: Place, stage: int | None) -> Mapping[str, Callable[[], pa.Table]]:
        tables = concealment_digests(self.read, place)
        return {name: partial(tables.__getitem__, name) for name in tables}

    def play(self, place: Place, given: Mapping[str, Any], episodes: int, seed: int) -> Episodes:
        player = self.read.player(given["player"], place / "player")
        play = self.read.play(player, self.read.opponent(given["opponent"], place / "opponent"))
        require_room(episodes, 1 + play.whole_steps)
        steps, totals = record(play, episodes, seed)
        won = totals["won"].to_numpy()
        values = totals["score"].to_numpy() + (self.read.game.alpha or 0) * ~won
        quantity = f"{self.solution.objective} is"
        return Episodes(steps, totals, values, quantity, win_rate=float(won.mean()))

    def sections(self, place: Place, given: Mapping[str, Any]) -> list[Section]:
        from feint.experiments.reports.figures import states
        from feint.experiments.reports.figures.basics import literal
        from feint.experiments.studies.detect import detect_at

        tables = concealment_digests(self.read, place, **given)
        if "states" in tables:
            return [digest_section("States", "states", tables["states"])]
        player, opponent = (
            f"{role}: {literal(policy_name(self.solution, given.get(role, STORED)), 32)}"
            for role in ("player", "opponent")
        )

        def side(role: str, figure: Any = None) -> Section:
            name = policy_name(None, given.get(role, STORED))
            note = [f"This is the policy {name}, not the run's own."] * (name != STORED)
            note += [_FIRST_STATES] * (figure is not None and _is_cut(tables[role], figure))
            return digest_section(f"The {role}'s policy", role, tables[role], figure, *note)

        choices, values = tables["player"], tables["values"]
        bars = states.state_values(values)
        sections = [
            side("player", states.policy_beside_average(choices, player) if len(choices) else None),
            side("opponent"),
            digest_section(
                "Values", "values", values, bars, *[_FIRST_STATES] * _is_cut(values, bars)
            ),
            *self._bootstrap(),
        ]
        try:
            found = detect_at(place, self.read, {**given, "runs": _ROC_RUNS}, effort=0.1)
        except (SolverError, TooLargeError):
            why = "Play lasts too long for runs to be sampled."
            return [*sections, Section("Detection", [why])]
        roc = found.plot()
        roc.axes[0].set_title(f"{player}\n{opponent}", size=10)
        return [*sections, Section("Detection", found.lines, "roc", roc, found.tables["roc"], 0)]

    def _bootstrap(self) -> list[Section]:
        from feint.experiments.studies.figures import resampled

        solution = self.solution
        if not (solution.bootstrap and solution.bootstrap["value"]):
            return []
        facts, table = solution.summary(), solution.resamples
        words = describe_bootstrap(facts)
        return [Section("The log's error", words, "bootstrap", resampled(table, facts), table, 0)]


def _is_cut(table: pa.Table, figure: Any) -> bool:
    """Whether a figure of bars has fewer of them than its table has rows."""
    return sum(len(axes.get_yticks()) for axes in figure.axes) < len(table)
