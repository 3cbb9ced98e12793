"""Figures of the studies: ROC curves, a learning curve, and a bootstrap's resamples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, MaxNLocator

from feint.experiments.reports.figures.basics import BLUE, GREY, ORANGE, literal

_COLOURS = BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_DASHES = "-", "--", "-.", (0, (1, 1)), (0, (5, 1, 1, 1, 1, 1))
_BELOW: dict[str, Any] = {"loc": "outside lower center", "frameon": False, "fontsize": 9}


def roc_curves(roc: pa.Table, tests: Sequence[Mapping[str, Any]], rate: float) -> Figure:
    """A curve for each test: a colour for each attacker, and a dash for each number of runs."""
    players, counts = (list(dict.fromkeys(t[key] for t in tests)) for key in ("player", "runs"))
    figure = Figure(figsize=(6, 4 + 0.2 * len(tests)), layout="constrained")
    axes, least = figure.subplots(), min(1e-4, rate / 10)
    grid, lines, labels = np.geomspace(least, 1, 400), [], []
    for test in tests:
        player, runs = test["player"], test["runs"]
        curve = roc.filter((pc.field("player") == player) & (pc.field("runs") == runs))
        false, true = (curve[key].to_numpy() for key in ("false_positive_rate", "detection_rate"))
        # Between two thresholds a test mixes them, which is no straight line on this axis.
        at = np.union1d(grid, false[false > least])
        colour = players.index(player) if len(players) > 1 else counts.index(runs)
        dash = _DASHES[counts.index(runs) % len(_DASHES)]
        lines += axes.plot(
            at, np.interp(at, false, true), linestyle=dash, color=_COLOURS[colour % len(_COLOURS)]
        )
        who = f"{literal(player)}, " * (len(players) > 1)
        labels.append(f"{who}{runs:,} run{'s' * (runs > 1)}: AUC {test['auc']:.4f}")
    lines += axes.plot(grid, grid, ":", color=GREY)
    axes.set(xscale="log", xlim=(least, 1), ylim=(-0.02, 1.02))
    axes.set(xlabel="false-positive rate", ylabel="detection rate")
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.grid(alpha=0.3)
    figure.legend(lines, [*labels, "guessing"], **_BELOW)
    return figure


def learning_curve(curve: pa.Table, figures: Mapping[str, Any]) -> Figure:
    """The KL, the risk and the known states, against the samples that make a state known."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    kl, risk, known = panels = figure.subplots(1, 3, sharex=True)
    samples = curve["samples"].to_pylist()
    for axes, key, label, style, colour in (
        (kl, "estimated_kl", "KL against the estimated opponent", "o-", BLUE),
        (kl, "kl", "KL against the true opponent", "s--", ORANGE),
        (risk, "estimated_switch_probability", "switches to average play", "^-", _COLOURS[2]),
        (risk, "lose_probability", "loses to the true opponent", "v--", _COLOURS[3]),
        (known, "known_states", "known states", "D-", "black"),
    ):
        if key in curve.column_names:
            axes.plot(samples, curve[key].to_numpy(), style, color=colour, label=label, ms=5)
    states = figures["known_states"] + figures["unknown_states"]
    for axes, level, label, dash in (
        (kl, figures["equilibrium_value"], "KL at the equilibrium", ":"),
        (kl, figures.get("best_safe_kl"), "KL of the best safe response", "-."),
        (known, states, "states with a sure win", "--"),
    ):
        if level is not None:
            axes.axhline(level, color="0.4", linestyle=dash, linewidth=1, label=label)
    kl.set(ylabel="KL, in nats", xscale="log")
    risk.set(ylabel="probability", ylim=(-0.03, 1.03))
    known.set(ylabel="states", ylim=(-0.03 * states, 1.05 * max(states, 1)))
    known.yaxis.set_major_locator(MaxNLocator(integer=True))
    ticks = samples[:: -(-len(samples) // 6)]
    for axes in panels:
        axes.set_xticks(ticks, [f"{m:,}" for m in ticks])
        axes.set_xticks([], minor=True)
        axes.set_xlabel("samples that make a state known")
    figure.legend(ncols=4, **_BELOW)
    return figure


def resampled(resamples: pa.Table, facts: Mapping[str, Any]) -> Figure:
    """A histogram of each figure that has a bootstrap interval."""
    titles = {"value": "value, in nats"}
    if facts["alpha"] is not None:
        titles |= {"kl": "KL, in nats", "win_probability": "probability of winning"}
    titles = {key: title for key, title in titles.items() if facts["bootstrap"][key]}
    figure = Figure(figsize=(max(3.2 * len(titles), 6), 3.2), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(titles), squeeze=False)[0], titles, strict=True):
        column = "lower" if key == "value" else key
        drawn = resamples[column].to_numpy()
        shown = drawn[np.isfinite(drawn)].round(9)
        axes.hist(shown, 20, color=GREY, label="resamples of the log")
        if facts[column] is not None:
            axes.axvline(facts[column], color=BLUE, label="the log itself")
        ends = (end for end in facts["bootstrap"][key].values() if end is not None)
        for end, label in zip(ends, ("95% interval, not a proof", None), strict=False):
            axes.axvline(end, color=ORANGE, linestyle="--", label=label)
        infinite = len(drawn) - len(shown)
        axes.set_xlabel(titles[key] + f" ({infinite:,} more are infinite)" * bool(infinite))
        axes.xaxis.set_major_locator(MaxNLocator(5))
    figure.axes[0].set_ylabel("resamples")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), ncols=3, **_BELOW)
    return figure
