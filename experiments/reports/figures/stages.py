"""Figures of an observer game, stage by stage."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from feint.experiments.reports.figures.basics import BLUE, ORANGE, literal
from feint.solver.core.arrays import Ints
from feint.solver.observer.labels import Labels
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.names import read_counts

_MOST_ROWS, _MOST_STAGES = 24, 25
_SHADES = "Greys", "Blues", "Oranges"  # of an episode's three panels
OBSERVERS = {"stored": "the run's observer", "bayes": "the Bayes observer"}


def error_by_stage(errors: pa.Table, quantity: str) -> Figure:
    """Each observer's mean at each stage, in a band of its confidence interval."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes, stage = figure.subplots(), errors["stage"].to_numpy()
    for (key, label), colour in zip(OBSERVERS.items(), (BLUE, ORANGE), strict=True):
        mean, ci95 = errors[key].to_numpy(), errors[f"{key}_ci95"].to_numpy()
        if ci95.any():
            label += f" (95% band from stage {np.flatnonzero(ci95)[0]})"
        style, width = (".-", 3) if key == "stored" else (".--", 1.5)  # both show where they agree
        axes.plot(stage, mean, style, color=colour, label=label, lw=width, ms=4 * width)
        axes.fill_between(stage, mean - ci95, mean + ci95, color=colour, alpha=0.18, lw=0)
    axes.axhline(0, color="black", lw=0.5)
    axes.locator_params("x", integer=True)
    axes.set(xlabel="stage", ylabel=quantity)
    axes.legend()
    return figure


def beliefs_over_time(beliefs: pa.Table) -> Figure:
    """Each state's chance at each stage of one episode, with what was seen and the truth."""
    everything = beliefs.to_pylist()
    cells = [cell for cell in everything if cell["stage"] < _MOST_STAGES]
    seen = {cell["stage"]: cell["observation"] for cell in cells}
    weight = Counter[str]()
    for cell in cells:
        weight[cell["state"]] += cell["belief"] + len(seen) * cell["is_true"]
    likeliest = dict(weight.most_common(_MOST_STAGES))  # so every true state is among them
    states = sorted(likeliest, key=_natural)
    grid = np.zeros((len(states), len(seen)))
    size = max(6, 2.8 + 0.45 * len(seen)), 2 + 0.36 * len(states)
    axes = (figure := Figure(figsize=size, layout="constrained")).subplots()
    for cell in (cell for cell in cells if cell["state"] in likeliest):
        x, y, belief = cell["stage"], states.index(cell["state"]), cell["belief"]
        grid[y, x] = belief
        if belief >= 0.005 or cell["is_true"]:
            ring = {"boxstyle": "round", "fc": "none", "ec": ORANGE, "lw": 1.5}
            marked = ring if cell["is_true"] else None
            axes.text(x, y, f"{belief:.2f}", ha="center", va="center", size=8, bbox=marked)
    axes.imshow(grid, "Blues", vmin=0, vmax=1.8, aspect="auto")
    ticks = [f"{t}: {literal(observation, 16)}" for t, observation in seen.items()]
    axes.set_xticks(range(len(seen)), ticks, size=8, rotation=40, ha="right")
    axes.set_yticks(range(len(states)), [literal(x, 26) for x in states], size=8)
    axes.set(xlabel="stage: observation", ylabel="state")
    title = "The Bayes observer's belief in one episode; the truth is ringed"
    cuts = [
        *part_shown("first", len(seen), everything[-1]["stage"] + 1, "stages"),
        *part_shown("likeliest", len(states), len(weight), "states"),
    ]
    axes.set_title("\n".join([title, *cuts]), size=10)
    return figure


def _natural(name: str) -> list[tuple[float, str]]:
    """An order for names in which the numbers in them count as numbers."""
    parts = enumerate(re.split(r"(-?\d+(?:\.\d+)?)", name))
    return [(float(part), "") if i % 2 else (0.0, part) for i, part in parts]


def part_shown(which: str, shown: int, total: int, things: str) -> list[str]:
    """A line for a figure that leaves some things out."""
    return [f"The {which} {shown:,} of {total:,} {things}"] * (shown < total)


def fullest_episodes(game: SwarmGame, steps: pa.Table) -> Ints:
    """The episodes that have the most agents in the stages that `episode` draws."""
    stages = len(game.layers)
    agents = np.zeros(len(steps) // stages, np.int64)
    for t, layer in enumerate(game.layers[:_MOST_STAGES]):
        states = Labels.of(*steps["state"].chunks).take(np.arange(t, len(steps), stages)).compact
        counts, _ = read_counts(layer.positions, states.values)
        agents += counts.sum(axis=1)[states.codes]
    return np.flatnonzero(agents == agents.max())


def episode(game: SwarmGame, steps: pa.Table) -> Figure:
    """Where the agents were, how many were seen leaving, and where the observer put them."""
    panels: dict[str, dict[tuple[str, int], float]] = {"truth": {}, "seen leaving": {}, "guess": {}}
    rows: dict[str, None] = {}
    stages = 0
    for t, step in enumerate(steps.slice(0, _MOST_STAGES).to_pylist()):
        layer = game.layers[t]
        (state, guess), _ = read_counts(layer.positions, pa.array([step["state"], step["guess"]]))
        (shown,), _ = read_counts(layer.legs, pa.array([step["observation"]]))
        seen = np.bincount([leg.tail for leg in layer.shape.legs], shown, len(layer.positions))
        counts = state, seen, guess
        used = dict.fromkeys(layer.positions[x] for x in np.flatnonzero(sum(counts)))
        if t and len(rows | used) > _MOST_ROWS:
            break
        rows, stages = rows | used, t + 1
        for cells, row in zip(panels.values(), counts, strict=True):
            cells.update({(x, t): n for x, n in zip(layer.positions, row, strict=True) if n})
    titles = [literal(game.titled(x), 72) for x in rows]
    width = 9.5 + 0.065 * max([23, *map(len, titles)])
    figure = Figure(figsize=(width, 1.3 + 0.27 * max(len(rows), 3)), layout="constrained")
    drawn = zip(figure.subplots(1, 3, sharey=True), panels.items(), _SHADES, strict=True)
    for axes, (title, cells), shades in drawn:
        grid = np.array([[cells.get((x, t), 0) for t in range(stages)] for x in rows or [""]])
        axes.imshow(grid, shades, vmin=0, vmax=1.8 * game.agents, aspect="auto")
        for y, x in zip(*np.nonzero(grid), strict=True):
            axes.text(x, y, f"{grid[y, x]:g}", ha="center", va="center", size=8)
        if not cells:
            axes.text(0.5, 0.5, "nobody, at any stage", ha="center", transform=axes.transAxes)
        axes.set(title=title, xlabel="stage")
        axes.locator_params("x", integer=True)
        axes.set_yticks(range(len(rows)), titles, size=8)
    for line in part_shown("first", stages, len(steps), "stages"):
        figure.suptitle(line, size=10)
    return figure
