"""What a report says of every run, and of a sweep."""

import pyarrow as pa

from feint.experiments.reports.figures.tradeoff import trade_off
from feint.experiments.reports.pages import Section
from feint.experiments.reports.presenter import Presenter
from feint.experiments.reports.show import opening
from feint.experiments.reports.text import filled
from feint.experiments.runs.solution import Solution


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


def common(solution: Solution, presenter: Presenter) -> list[Section]:
    words = ["The best bounds so far, and the relative gap between them."]
    return [
        Section("Result", solution.explain()),
        Section("Game", opening(solution, presenter)),
        Section("Convergence", words, "convergence", solution.plot()),
    ]
