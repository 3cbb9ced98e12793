"""The swarm paper's §5: up to five agents on a line, under three memories."""

import timeit
from functools import partial
from itertools import product
from typing import Any, Literal, cast

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from feint.experiments.examples.catalogue import example
from feint.experiments.papers.findings import Effort, Reproduction, verdict
from feint.experiments.reports.pages import Section
from feint.solver.core import highs
from feint.solver.core.arrays import Floats
from feint.solver.core.method import Runtime
from feint.solver.core.settings import Settings
from feint.solver.observer.methods.explicit.fictitious import FictitiousPlay
from feint.solver.observer.methods.explicit.method import FictitiousMethod
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.sequence_form.programs import SequenceForm

WINDOWS: dict[str, int | Literal["full"]] = {"no compression": "full", "window 2": 2, "window 1": 1}
PUBLISHED = {("no compression", 3): 4.5, ("no compression", 4): 186.4, ("window 1", 6): 4.6}
_ITERATIONS, _HORIZON = 100, 3  # the paper gives no horizon for Figure 3; its Figure 1 has this one


def _line(horizon: int, window: int | Literal["full"]) -> FictitiousMethod:
    """The paper's game, under its Algorithm 1."""
    game = cast(ObserverGame, example("line", agents=5, horizon=horizon))
    return FictitiousMethod(game, Settings(window=window, best_response="lp"))


def _optimum(program: highs.Program) -> Floats:
    highs.load(solver := highs.new_solver(), program)
    return highs.solve(solver)[0]


def _response_seconds(method: FictitiousMethod, repeats: int) -> tuple[float, float]:
    """The fastest time for (P1) against uniform guesses, and for (P2) against its optimum."""
    build = partial(SequenceForm.of_game, method.game.model, method.sizing.graph)
    form = build()
    y = (1 / form.F.sum(axis=1)) @ form.F
    x = _optimum(form.swarm_response(y))
    timed = partial(timeit.repeat, number=1, repeat=repeats)
    return (
        min(timed(lambda: _optimum(build().swarm_response(y)))),
        min(timed(lambda: _optimum(build().observer_response(x)))),
    )


def figure_2(effort: Effort) -> Reproduction:
    rows, repeats = list[dict[str, Any]](), 2 if effort.quick else 7
    for (name, window), horizon in product(WINDOWS.items(), range(2, 7)):
        method = _line(horizon, window)
        swarm, observer = _response_seconds(method, repeats)
        rows.append(
            {
                "memory": name,
                "horizon": horizon,
                "decisions": method.sizing.size.decisions,
                "swarm_seconds": swarm,
                "published_swarm_seconds": PUBLISHED.get((name, horizon)),
                "observer_seconds": observer,
            }
        )
    figure, series = Figure(figsize=(9, 3.8), layout="constrained"), {}
    panels = figure.subplots(1, 2, sharey=True)
    for axes, side in zip(panels, ("swarm", "observer"), strict=True):
        for name in WINDOWS:
            seconds = [row[f"{side}_seconds"] for row in rows if row["memory"] == name]
            series[f"{side} seconds from horizon 2 with {name}"] = seconds
            axes.plot(range(2, 7), seconds, "o-", label=name)
        axes.set(title=f"the {side}'s best response", xlabel="horizon", ylabel="seconds")
        axes.set(yscale="log", xticks=range(2, 7))
    for (name, horizon), published in PUBLISHED.items():
        panels[0].plot(horizon, published, "*", ms=11, color=f"C{list(WINDOWS).index(name)}")
    panels[0].plot([], [], "k*", label="published")
    panels[0].legend(loc="center left")
    ours = {(row["memory"], row["horizon"]): row["swarm_seconds"] for row in rows}
    full = {horizon: ours["no compression", horizon] for horizon in (3, 4, 6)}
    short = ours["window 1", 6]
    words = [
        verdict(
            full[6] > short,
            "window 1 is the fastest as the horizon grows",
            f"at horizon 6 it takes {short:.2g} s, against {full[6]:.2g} s with no compression",
        ),
        verdict(
            full[4] > 10 * full[3],
            "the swarm's LP grows 41-fold from horizon 3 to 4, to 186.4 s",
            f"it grows {full[4] / full[3]:.1f}-fold, to {full[4]:.2g} s",
        ),
        "The paper indexes all 6^t histories, and feint only those that can occur; the machines "
        "and LP solvers differ too. Each time is for building an LP and solving it on HiGHS from "
        "cold. When it solves a game, feint gets the same responses faster without an LP.",
    ]
    title = "Swarm paper, Figure 2: best-response time by horizon and window"
    table = pa.Table.from_pylist(rows)
    return Reproduction(Section(title, words, "swarm-figure-2", figure, table), series)


def figure_3(effort: Effort) -> Reproduction:
    figure, series = Figure(figsize=(9, 3.8), layout="constrained"), {}
    panels, steps = figure.subplots(1, 2), np.arange(1, _ITERATIONS + 1)
    for (name, window), style in zip(WINDOWS.items(), ("-", "--", ":"), strict=True):
        solver = cast(FictitiousPlay, _line(_HORIZON, window).start(Runtime()))
        series[name] = gaps = list[float]()
        for _ in steps:
            solver.step()
            gaps.append(solver.prove().gap)  # of the averages: criterion (3)
        for axes in panels:
            axes.plot(steps, gaps, style, label=name)
    for axes, scale in zip(panels, ("linear", "log"), strict=True):
        axes.set(xlabel="iteration", ylabel="gap", xscale=scale, yscale=scale)
    panels[0].legend()
    logs = np.log(list(series.values())).T
    powers, by_power = np.polyfit(np.log(steps), logs, 1, full=True)[:2]
    by_exponential = np.polyfit(steps, logs, 1, full=True)[1]
    words = [
        verdict(
            bool((logs[-1] < logs[0]).all()),
            "the gap falls under all three memories",
            "after 100 iterations it is "
            + ", ".join(f"{g[-1]:.3g} ({n})" for n, g in series.items()),
        ),
        verdict(
            bool((by_exponential < by_power).all()),
            "it falls exponentially",
            f"a power of the iteration k fits {sum(by_power < by_exponential)} of the 3 curves "
            f"better, with the exponents {', '.join(f'{power:.2f}' for power in powers[0])}",
        ),
        "Theorem 3's rate is in continuous time, which runs as log k. The paper's text gives no "
        f"numbers or horizon for this figure; this is horizon {_HORIZON}.",
    ]
    table = pa.table({"iteration": steps, **series})
    title = "Swarm paper, Figure 3: the gap over 100 iterations of fictitious play"
    return Reproduction(Section(title, words, "swarm-figure-3", figure, table, 5), series)
