"""Setting up an observer game's method, and refusing a game that will not fit."""

import importlib
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from feint.solver.core import budget
from feint.solver.core.errors import InputError, TooLargeError, VerificationError
from feint.solver.core.game import Measure, Plan, Solver
from feint.solver.core.hosts import Host, ThreadHost
from feint.solver.core.loop import Bounds, Point
from feint.solver.core.result import Tables
from feint.solver.core.settings import Settings
from feint.solver.core.units import format_bytes
from feint.solver.observer.methods.auto.choice import Choice
from feint.solver.observer.methods.auto.fallback import Fallback
from feint.solver.observer.methods.explicit.solver import Problem
from feint.solver.observer.methods.sizing import Sizing, too_wide
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.bayes import against_recall
from feint.solver.observer.recall import Recall
from feint.solver.observer.sequence_form.branching import Brancher
from feint.solver.observer.sequence_form.memory_graph import window_graph
from feint.solver.observer.sequence_form.policies import OnShards
from feint.solver.observer.sequence_form.size import window_size
from feint.solver.observer.sequence_form.tabulated import Tabulated, memory_tables, tabulated_graph
from feint.solver.observer.sequence_form.verify import verify_explicit
from feint.solver.observer.tables import MEMORY

_METHODS = {  # imported when chosen: only some need HiGHS and SciPy
    "regret": ("explicit.regret", "RegretMatching"),
    "fictitious-play": ("explicit.fictitious", "FictitiousPlay"),
    "lp": ("explicit.linear", "LinearProgram"),
    "belief": ("belief.search", "BeliefSearch"),
}
_WORTH_A_THREAD = 60  # columns of the largest belief program
_PER_THREAD = 40_000  # decisions, for each exchange, that pay for a thread's synchronisation


def measure(game: ObserverGame, settings: Settings) -> Measure:
    """The game's size. Only the stages' own tables are built, and only if they fit."""
    _check(settings)
    if (outline := game.outline()).bytes <= settings.ram:
        sizing = Sizing(game, settings)
        return sizing.measure(Choice(sizing).method)
    figures = outline._asdict() | {"decisions": outline.stages * outline.moves, "estimated": True}
    return Measure(figures, [*game.describe(), too_wide(game, settings)])


def plan(game: ObserverGame, settings: Settings) -> Plan:
    """How to solve the game, or a refusal before anything large is allocated."""
    _check(settings)
    if game.outline().bytes > settings.ram:
        raise TooLargeError(f"{game.name}: {too_wide(game, settings)}")
    budget.current().require(f"{game.name}: building its tables", 3e-9 * game.outline().bytes)
    choice = Choice(sizing := Sizing(game, settings))
    if not sizing.fits(choice.method):
        raise TooLargeError(f"{game.name}: {sizing.refusal(choice.method)}")

    def review(point: Point) -> Plan | None:
        method = choice.review(point)
        return _plan(choice, method) if method else None

    return replace(_plan(choice, choice.method), review=review if choice.provisional else None)


def _plan(choice: Choice, method: str) -> Plan:
    sizing = choice.sizing
    model, recall, threads, inputs = sizing.model, sizing.recall, 1, {}
    if method == "belief":  # its Python holds the GIL for about a third of the time
        threads = 2 if sizing.belief.columns >= _WORTH_A_THREAD else 1
    else:
        inputs = memory_tables(model, sizing.skeleton)
        if recall.window != 1:  # which has one memory a stage
            exchanges = 2 + len(model.stages) // max(sizing.skeleton.span, 1)
            threads = max(1, sizing.size.decisions // (_PER_THREAD * exchanges))
            # Each thread copies the payoffs, which should add little to the memory.
            threads = min(threads, 1 + sizing.size.bytes // (40 * sizing.size.payoffs + 1))

    def start_with_fallback(host: Host) -> Solver:
        stopping = sizing.game.stopping(sizing.settings.gap)
        following = partial(choice.following, method)
        return Fallback(method, partial(_start, sizing, host), following, stopping)

    return Plan(
        method=method,
        params={"observer": str(recall)},
        size=sizing.measure(method),
        useful_threads=threads,
        most_workers=1 if method == "lp" else None,
        start=lambda host: _start(sizing, host, method, 0),
        inputs=inputs,
        overhead=sizing.overhead(method),
        start_with_fallback=start_with_fallback,
    )


def _start(sizing: Sizing, host: Host, method: str, spent: int) -> Solver:
    """Begin a method, after others have spent some of the run's iterations."""
    (module, name), settings = _METHODS[method], sizing.settings
    if settings.max_iterations:
        settings = settings.model_copy(update={"max_iterations": settings.max_iterations - spent})
    if method == "lp" and host.size > 1:  # it takes over from a method that could be divided
        host = ThreadHost()
    arguments: tuple[Any, ...] = sizing.model, settings
    if method != "belief":
        arguments = (Problem(sizing.model, sizing.recall, sizing.skeleton, settings),)
    factory = getattr(importlib.import_module(f"feint.solver.observer.methods.{module}"), name)
    solver: Solver = factory(*arguments, host)
    return solver


def _check(settings: Settings) -> None:
    if settings.memory is not None and settings.window is not None:
        raise InputError("--window and --memory were both given; keep one")
    if settings.method == "belief" and (settings.window or settings.memory):
        raise InputError(
            "--method belief solves the true game and takes no --window or --memory; leave that out"
        )
    if settings.best_response == "lp" and settings.method != "fictitious-play":
        raise InputError("--best-response lp applies only to --method fictitious-play; add that")


def verify(game: ObserverGame, result: Mapping[str, Any], tables: Tables) -> Bounds:
    """The bounds that stored policies prove, for the observer that the result names."""
    model = game.model
    try:
        recall = Recall.parse(str(result.get("observer")))
        if recall.memory is not None:
            memory = Tabulated.read(recall.memory, tables[MEMORY], len(model.stages))
            skeleton = tabulated_graph(model, memory, math.inf)[0]
    except (ValueError, KeyError) as error:
        raise VerificationError(f"the stored memory is incomplete: {error}") from None
    if result["method"] == "belief" and not recall.limited:
        from feint.solver.observer.controllers.verify import (
            verify_observer_controller,
            verify_swarm_controller,
        )

        lower = verify_swarm_controller(model, tables)
        return Bounds(lower, verify_observer_controller(model, tables))
    if recall.memory is None:
        window, brancher, ram = recall.window or len(model.stages), Brancher(), Settings().ram
        if (size := window_size(model, window, brancher, enough=ram)).bytes > ram:
            raise TooLargeError(f"verifying {recall} needs over {format_bytes(size.bytes)} of RAM")
        skeleton = window_graph(model, window, brancher)
    bounds, host = verify_explicit(model, skeleton, tables)
    if recall.limited:
        found = against_recall(model, skeleton, OnShards(host, skeleton), result["seed"])
        stated, scale = (
            result.get("against_recall") or {},
            max(map(abs, (*bounds, *found.values()))),
        )
        if not all(abs(stated.get(key, math.nan) - found[key]) <= 1e-7 * scale for key in found):
            raise VerificationError(f"against_recall is {found}, but the run states {stated}")
    return bounds


def meaning(game: ObserverGame, facts: Mapping[str, Any], bounds: Bounds) -> list[str]:
    """What a result says, in sentences that follow from its facts and bounds alone."""
    lines = Recall.parse(facts["observer"]).meaning(bounds, game.outline().stages)
    if len(lines) > 1:
        lines[-1] += (
            " Against such an observer this swarm policy earns about "
            "{mean:.4g} ± {ci95:.2g} (sampled; 95% confidence).".format(**facts["against_recall"])
        )
    return lines
