"""What a report says of each kind of run."""

from typing import Any

import numpy as np
import pyarrow as pa

from feint.experiments.reports import digests
from feint.experiments.reports.figures import maps, stages, states
from feint.experiments.reports.figures.basics import literal
from feint.experiments.reports.figures.tradeoff import trade_off
from feint.experiments.reports.naming import STORED, policy_name
from feint.experiments.reports.pages import Section
from feint.experiments.reports.show import opening
from feint.experiments.reports.simulate import interval
from feint.experiments.reports.text import filled
from feint.experiments.runs.concealment_solution import ConcealmentSolution
from feint.experiments.runs.observer_solution import ObserverSolution
from feint.experiments.runs.solution import Solution
from feint.solver.core.errors import SolverError, TooLargeError
from feint.solver.core.places import Place
from feint.solver.files.sheets import plain
from feint.solver.observer.policies.traffic import traffic
from feint.solver.observer.swarm.game import SwarmGame

_ROC_RUNS = [1, 2, 5]
_FULLEST = (
    "Of the sampled episodes with the most agents, the one with the median payoff. The figure "
    "counts agents; of a long episode it shows the start."
)


def swept(trials: pa.Table) -> list[Section]:
    counts = (f"{n['counts']} {n['values']}" for n in trials["status"].value_counts().to_pylist())
    words = [f"{len(trials)} trials: {', '.join(counts)}."]
    if trials["against_recall"].null_count < len(trials):
        words.append(
            "With a window or a memory, a trial's value is only an upper bound on the true one. "
            "The column against_recall is what its swarm policy earns against perfect recall."
        )
    return [
        Section("Trade-off", words, "trade_off", trade_off(trials)),
        Section("Trials", [], "trials", None, filled(trials.drop_columns("run")), 1000),
    ]


def common(solution: Solution) -> list[Section]:
    words = ["The best bounds so far, and the relative gap between them."]
    return [
        Section("Result", solution.explain()),
        Section("Game", opening(solution)),
        Section("Convergence", words, "convergence", solution.plot()),
    ]


def observed(solution: ObserverSolution) -> list[Section]:
    game = solution.game
    swarm = game if isinstance(game, SwarmGame) else None
    (steps, best), count = digests.sampled_steps(solution, STORED, "bayes"), solution.size["stages"]
    errors, episodes = {"stage": np.arange(count)}, len(steps) // count
    for key, played in (("stored", steps), ("bayes", best)):
        paid = played["payoff"].to_numpy().reshape(-1, count)
        errors[key], errors[f"{key}_ci95"] = interval(paid)
    by_stage = stages.error_by_stage(pa.table(errors), "weighted L1 error" if swarm else "payoff")
    totals = steps["payoff"].to_numpy().reshape(-1, count).sum(axis=1)
    among = stages.fullest_episodes(swarm, steps) if swarm else np.arange(episodes)
    typical = int(among[np.argsort(totals[among], kind="stable")[len(among) // 2]])
    one = plain(steps.slice(typical * count, count).drop_columns("episode"))
    sections = [
        Section(
            "The observer's error" if swarm else "Payoffs by stage",
            [
                f"The mean of {episodes:,} sampled episodes, with 95% confidence bands. The Bayes "
                "observer knows the swarm's policy and forgets nothing."
            ],
            "errors",
            by_stage,
            pa.table(errors),
            0,
        ),
        Section(
            "One episode",
            [_FULLEST if swarm else "Of the sampled episodes, the one with the median payoff."],
            "episode",
            stages.episode(swarm, one) if swarm else None,
            one,
            200,
        ),
        _digest("The swarm's policy", "swarm", digests.swarm_digest(solution.occupancy)),
        _digest("The observer's policy", "observer", digests.observer_digest(steps)),
    ]
    return [*(_flows(swarm, solution) if swarm else []), *sections]


def _flows(game: SwarmGame, solution: Solution) -> list[Section]:
    totals = maps.edge_totals(game, traffic(game, solution.tables))
    words = [
        "The expected agents that take each edge in an episode, and the share of them that is "
        "hidden. These are exact. Pale lines are edges that the swarm uses rarely or never."
    ]
    return [Section("Flow and concealment", words, "flows", maps.flow_map(game, totals), totals)]


def _digest(title: str, name: str, table: pa.Table, figure: Any = None, *more: str) -> Section:
    return Section(title, [digests.CAPTIONS[name], *more], name, figure, table, 100)


def concealed(solution: ConcealmentSolution, place: Place, given: dict[str, Any]) -> list[Section]:
    """`given` may name a `player` and an `opponent` to show in place of the run's."""
    from feint.experiments.studies.detect import detect_at
    from feint.experiments.studies.digests import concealment_digests
    from feint.experiments.studies.policies import PolicyReader

    read = PolicyReader(solution, "report")
    tables = concealment_digests(read, place, **given)
    if "states" in tables:
        return [_digest("States", "states", tables["states"])]
    player, opponent = (
        f"{role}: {literal(policy_name(solution, given.get(role, STORED)), 32)}"
        for role in ("player", "opponent")
    )

    def side(role: str, figure: Any = None) -> Section:
        name = policy_name(None, given.get(role, STORED))
        note = [f"This is the policy {name}, not the run's own."] * (name != STORED)
        return _digest(f"The {role}'s policy", role, tables[role], figure, *note)

    choices = tables["player"]
    sections = [
        side("player", states.policy_beside_average(choices, player) if len(choices) else None),
        side("opponent"),
        _digest("Values", "values", tables["values"], states.state_values(tables["values"])),
    ]
    try:
        found = detect_at(place, read, given | {"runs": _ROC_RUNS}, effort=0.1)
    except (SolverError, TooLargeError):
        return [*sections, Section("Detection", ["Play lasts too long for runs to be sampled."])]
    roc = found.plot()
    roc.axes[0].set_title(f"{player}\n{opponent}", size=10)
    return [*sections, Section("Detection", found.lines, "roc", roc, found.tables["roc"], 0)]
