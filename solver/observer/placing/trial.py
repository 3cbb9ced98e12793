"""One solve with some more sensors, which ends as soon as they are proven too weak."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

from feint.solver.core.loop import Bounds, Point, Status, iterate
from feint.solver.core.method import Runtime
from feint.solver.core.settings import DEFAULT_METHOD, Settings
from feint.solver.observer.methods.auto.method import Auto
from feint.solver.observer.methods.flow.answer import FlowSide
from feint.solver.observer.placing.exposure import Losses, likely_losses, losses
from feint.solver.observer.policies.pair import Pair
from feint.solver.observer.swarm.captions import Ends
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.registry import SWARM_METHODS, resolve

ITERATIONS, THOROUGH = 1, 12  # of flow in a trial, and how many times that for the plan's own games
_QUICK = 1.0  # forecast seconds, up to which an exact method is worth its time in every trial


class SensorTrial(NamedTuple):
    edges: frozenset[Ends]  # that are watched besides the game's own
    cutoff: float = math.inf  # a lower bound that makes the rest of the solve needless
    thorough: bool = False


class Finding(NamedTuple):
    bounds: Bounds
    losses: Losses  # of the swarm policy that proves the lower bound
    likely: Losses | None  # from flow: what each edge may take off the upper bound
    leaves_gap: bool  # as its method usually does
    status: Status  # interrupted, if it reached the cutoff


def settings_for(game: SwarmGame, settings: Settings, thorough: bool) -> Settings:
    """A trial's settings. Its work is counted in iterations, so that a search can be repeated."""
    method, most = settings.method, settings.max_iterations
    if method == DEFAULT_METHOD:
        # `auto` lets a method take a third of the time limit to start.
        auto = Auto(game, Settings(time_limit=3 * _QUICK, max_ram=settings.max_ram))
        if (flow := auto.flow) and (
            auto.first is flow or (auto.seconds(auto.first) > _QUICK and not flow.refusal)
        ):
            method = flow.name
    if most is None and resolve(SWARM_METHODS[method]).leaves_gap:
        most = ITERATIONS
    if thorough and most is not None:
        most *= THOROUGH
    # The gap is finer than the search's, so that sets with equal values are seen to tie.
    own = {"method": method, "max_iterations": most, "gap": settings.gap / 4}
    return settings.model_copy(update=own | {"threads": 1, "workers": 0, "address": None})


def run_trial(
    game: SwarmGame, trial: SensorTrial, settings: Settings, interrupted: Callable[[], bool]
) -> Finding:
    deadline, game = time.perf_counter() + settings.seconds, game.with_sensors(trial.edges)
    settings, points = settings_for(game, settings, trial.thorough), list[Point]()
    stopping = replace(
        game.stopping(settings.gap),
        deadline=lambda: deadline,
        max_iterations=math.inf if settings.max_iterations is None else settings.max_iterations,
        interrupted=lambda: interrupted() or any(x.lower >= trial.cutoff for x in points[-1:]),
    )
    method = resolve(SWARM_METHODS[settings.method])(game, settings)
    _ = method.plan  # which refuses a game that is too large
    solver = method.start(Runtime(stopping=stopping))
    status, (*_, last) = iterate(solver, stopping, points.append, solver.history)
    swarm = cast(Pair, solver.answer(gather=True)).swarm
    worst_play = swarm.worst_play if isinstance(swarm, FlowSide) else None
    likely = likely_losses(game, *worst_play) if worst_play else None
    bounds = Bounds(last.lower, last.upper)
    return Finding(bounds, losses(game, swarm), likely, method.leaves_gap, status)
