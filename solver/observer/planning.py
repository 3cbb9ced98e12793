"""Sizing an observer game, refusing one that will not fit, and choosing its method."""

import importlib
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from feint.solver.errors import InputError, TooLargeError, VerificationError
from feint.solver.explicit.branching import Brancher
from feint.solver.explicit.custom import MEMORY, custom_skeleton, tabulated_skeleton
from feint.solver.explicit.method import Problem
from feint.solver.explicit.size import Size, window_size
from feint.solver.explicit.skeleton import window_skeleton
from feint.solver.explicit.verify import verify_explicit
from feint.solver.game import Measure, Plan, Solver
from feint.solver.hosts import Host
from feint.solver.loop import Bounds
from feint.solver.observer.model import Model, ObserverGame
from feint.solver.observer.recall import Recall
from feint.solver.settings import Settings
from feint.solver.units import format_bytes, format_count

_METHODS = {  # imported when chosen: only some need HiGHS and SciPy
    "regret": ("regret", "RegretMatching"),
    "fictitious-play": ("fictitious", "FictitiousPlay"),
    "lp": ("linear", "LinearProgram"),
}
_PER_THREAD = 60_000  # decisions, for each exchange, that pay for a thread's synchronisation


def measure(game: ObserverGame, settings: Settings) -> Measure:
    """The game's size. Only the stages' own tables are built, and only if they fit."""
    recall, outline = _recall(settings), game.outline()
    if outline.bytes > settings.ram:
        figures = outline._asdict() | {"decisions": outline.stages * outline.moves}
        return Measure(figures | {"estimated": True}, [*game.describe(), _too_wide(game, settings)])
    if settings.memory is not None:
        size = custom_skeleton(game.model, settings.memory, settings.ram)[1]
    else:
        size = window_size(game.model, recall.window or outline.stages, Brancher())
    return _describe(game, settings, size)


def plan(game: ObserverGame, settings: Settings) -> Plan:
    """How to solve the game, or a refusal before anything large is allocated."""
    recall = _recall(settings)
    if settings.best_response == "lp" and settings.method != "fictitious-play":
        raise InputError("--best-response lp applies only to --method fictitious-play; add that")
    if game.outline().bytes > settings.ram:
        raise TooLargeError(f"{game.name}: {_too_wide(game, settings)}")
    model, brancher = game.model, Brancher()
    if settings.memory is not None:
        skeleton, size = custom_skeleton(model, settings.memory, settings.ram)
    else:
        size = window_size(model, recall.window or len(model.stages), brancher)
    if _bytes(game, settings, size) > settings.ram:
        raise TooLargeError(f"{game.name}: {_too_long(game, settings, size, brancher)}")
    if settings.memory is None:
        skeleton = window_skeleton(model, recall.window or len(model.stages), brancher)
    method = settings.method if settings.method != "auto" else _choose(game, settings, size)
    problem = Problem(model, recall, skeleton, settings)

    def start(host: Host) -> Solver:
        module, name = _METHODS[method]
        kind = getattr(importlib.import_module(f"feint.solver.explicit.{module}"), name)
        solver: Solver = kind(problem, host)
        return solver

    exchanges = 2 + len(model.stages) // max(skeleton.span, 1)
    threads = 1 if recall.window == 1 else max(1, size.decisions // (_PER_THREAD * exchanges))
    params, measured = {"observer": str(recall)}, _describe(game, settings, size)
    return Plan(method, params, measured, model.unit, threads, method != "lp", start)


def verify(game: ObserverGame, result: Mapping[str, Any], tables: Mapping[str, pa.Table]) -> Bounds:
    """The bounds that stored policies prove, for the observer that the result names."""
    model = game.model
    try:
        recall = Recall.parse(str(result.get("observer")))
        if recall.memory is not None:
            skeleton = tabulated_skeleton(model, recall.memory, tables[MEMORY])
    except (ValueError, KeyError) as error:
        raise VerificationError(f"the stored memory is incomplete: {error}") from None
    if recall.memory is None:
        window, brancher = recall.window or len(model.stages), Brancher()
        ram = Settings().ram
        if (size := window_size(model, window, brancher, enough=ram)).bytes > ram:
            raise TooLargeError(f"verifying {recall} needs over {format_bytes(size.bytes)} of RAM")
        skeleton = window_skeleton(model, window, brancher)
    return verify_explicit(model, skeleton, tables)


def _recall(settings: Settings) -> Recall:
    if settings.memory is None:
        return Recall(settings.window if isinstance(settings.window, int) else None)
    if settings.window is not None:
        raise InputError("a window and a memory were both given; keep one")
    return Recall(memory=settings.memory.name)


def _choose(game: ObserverGame, settings: Settings, size: Size) -> str:
    """Regret matching reaches ordinary gaps first, and the LP the last digits."""
    fits = size.lp_bytes + game.outline().bytes <= settings.ram
    return "lp" if settings.gap < 1e-6 and size.decisions <= 200_000 and fits else "regret"


def _bytes(game: ObserverGame, settings: Settings, size: Size) -> int:
    by_lp = settings.method == "lp" or settings.best_response == "lp"
    return game.outline().bytes + (size.lp_bytes if by_lp else size.bytes)


def stage_figures(model: Model) -> dict[str, int]:
    stages = dict.fromkeys(model.stages)
    return {
        "stages": len(model.stages),
        "states": max(stage.states for stage in stages),
        "moves": max(len(stage.reward) for stage in stages),
        "guesses": max(stage.payoff.shape[1] for stage in stages),
    }


def _describe(game: ObserverGame, settings: Settings, size: Size) -> Measure:
    figures, needed = stage_figures(game.model), _bytes(game, settings, size)
    about = "about " if size.sampled else ""
    lines = [
        *game.describe(),
        "per stage: up to {states:,} states, {moves:,} moves and {guesses:,} guesses".format(
            **figures
        ),
        f"{_recall(settings)}: {about}{format_count(size.memories)} memories and "
        f"{format_count(size.decisions)} decisions, in about {format_bytes(needed)} of RAM",
    ]
    counts = {"memories": size.memories, "decisions": size.decisions, "bytes": needed}
    return Measure({**figures, **counts, "estimated": size.sampled}, lines)


def _too_wide(game: ObserverGame, settings: Settings) -> str:
    outline = game.outline()
    return (
        f"with up to {format_count(outline.states)} states, {format_count(outline.moves)} moves "
        f"and {format_count(outline.guesses)} guesses at a stage, the stages' tables alone need "
        f"about {format_bytes(outline.bytes)} of RAM, and {format_bytes(settings.ram)} is allowed "
        f"(--max-ram); {game.remedy(settings.ram)}"
    )


def _too_long(game: ObserverGame, settings: Settings, size: Size, brancher: Brancher) -> str:
    ram, remedy = settings.ram, "no window fits: raise the limit, or use a smaller game"
    for window in range(1, min(_recall(settings).window or len(game.model.stages), 64) + 1):
        needed = _bytes(game, settings, window_size(game.model, window, brancher, enough=ram / 32))
        if needed > ram:
            break
        remedy = f"--window {window} would fit, in about {format_bytes(needed)}"
    if game.outline().bytes + size.bytes <= ram:
        remedy = f"--method regret would fit, in about {format_bytes(size.bytes)}"
    return (
        f"with {_recall(settings)} it has {'about ' * size.sampled}{format_count(size.decisions)} "
        f"decisions and needs about {format_bytes(_bytes(game, settings, size))} of RAM, and "
        f"{format_bytes(ram)} is allowed (--max-ram); {remedy}"
    )
