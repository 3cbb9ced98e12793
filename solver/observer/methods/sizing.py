"""How large an observer game is for each method, in numbers and in words."""

import time
from functools import cached_property

from feint.solver.core.budget import Overhead
from feint.solver.core.game import Measure
from feint.solver.core.settings import Settings
from feint.solver.core.units import format_bytes, format_count, format_ram
from feint.solver.observer.methods.belief.size import BeliefSize, belief_size
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.recall import Recall
from feint.solver.observer.sequence_form.branching import Brancher
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph, window_graph
from feint.solver.observer.sequence_form.size import Size, window_size
from feint.solver.observer.sequence_form.tabulated import tabulated_graph

_PER_STAGE = 12_000  # bytes of Python objects
_COMFORTABLE = 2_000  # moves a stage


class Sizing:
    """A game whose stages' tables fit, under some settings. Counts are made when first wanted."""

    def __init__(self, game: ObserverGame, settings: Settings) -> None:
        self.game, self.model, self.settings, self.ram = game, game.model, settings, settings.ram
        window = settings.window if isinstance(settings.window, int) else None
        self.recall = Recall(window, settings.memory.name if settings.memory else None)
        self.window, self.brancher = window or len(self.model.stages), Brancher()
        self.custom = settings.memory and tabulated_graph(self.model, settings.memory, self.ram)

    @cached_property
    def size(self) -> Size:
        """Of the explicit game."""
        return (
            self.custom[1] if self.custom else window_size(self.model, self.window, self.brancher)
        )

    @cached_property
    def belief(self) -> BeliefSize:
        return belief_size(self.model, self.brancher)

    @cached_property
    def skeleton(self) -> MemoryGraph:
        if self.custom:
            return self.custom[0]
        return window_graph(self.model, self.window, self.brancher)

    def has_at_most(self, decisions: float) -> bool:
        """Whether the explicit game does. Counting stops beyond that many."""
        size = window_size(self.model, self.window, self.brancher, enough=decisions)
        if size.decisions <= decisions:
            self.size = size
        return size.decisions <= decisions

    def bytes(self, method: str) -> int:
        if method == "belief":
            return self._beside_tables(self.belief.bytes)
        return self._needs(self.size, method)

    def overhead(self, method: str) -> Overhead:
        """Rates rounded up from one core. Policies are taken to be dense, as they are at first."""
        stages = self.model.stages
        moves = sum(len(stage.reward) for stage in stages)
        if method == "belief":
            successors = sum(len(stage.chance) for stage in stages) / moves
            programs = (4e-7 + 7e-8 * successors) * self.belief.distinct
            start = 5e-4 * len(stages) + 4e-8 * self.belief.decisions + programs
            return Overhead(start, 3e-4 * len(stages), 2e-3 * len(stages) + 1e-7 * moves)
        size, span = self.size, min(self.window, len(stages))
        rows = (size.decisions + size.choices) * (1 + span / 12)  # long histories have long labels
        return Overhead(
            start=2e-4 * len(stages) + 1e-7 * size.decisions + 6e-7 * size.distinct,
            finish=4e-4 * len(stages) + 1.5e-7 * size.decisions,
            write=1.2e-3 * len(stages) + 4.5e-7 * rows,
        )

    def fits(self, method: str) -> bool:
        return self.bytes(method) <= self.ram

    def _needs(self, size: Size, method: str) -> int:
        by_lp = method == "lp" or (method, self.settings.best_response) == ("fictitious-play", "lp")
        return self._beside_tables(size.lp_bytes if by_lp else size.bytes)

    def _beside_tables(self, more: int) -> int:
        outline = self.game.outline()
        return outline.bytes + max(more - outline.scratch, 0) + _PER_STAGE * outline.stages

    def measure(self, method: str) -> Measure:
        stages = dict.fromkeys(self.model.stages)
        figures = {
            "stages": len(self.model.stages),
            "states": max(stage.states for stage in stages),
            "moves": max(len(stage.reward) for stage in stages),
            "guesses": max(stage.payoff.shape[1] for stage in stages),
            "bytes": self.bytes(method),
        }
        tables = "per stage: up to {states:,} states, {moves:,} moves and {guesses:,} guesses"
        lines = [*self.game.describe(), tables.format(**figures)]
        lines.append(f"{self.recall}: {self._extent(method)}, in {format_ram(figures['bytes'])}")
        if method != "belief":
            counts = {"memories": self.size.memories, "decisions": self.size.decisions}
            return Measure(figures | counts | {"estimated": self.size.sampled}, lines)
        lines.append(
            f"belief suits any horizon, and up to about {_COMFORTABLE:,} moves per stage"
            + ("; expect a gap to remain at this size" if figures["moves"] > _COMFORTABLE else "")
        )
        counts = {"decisions": self.belief.decisions, "columns": self.belief.columns}
        return Measure(figures | counts | {"estimated": False}, lines)

    def _extent(self, method: str) -> str:
        if method == "belief":
            return (
                f"beliefs instead of a tree, with {format_count(self.belief.decisions)} decisions "
                f"in programs of up to {self.belief.columns:,} moves"
            )
        return (
            f"{'about ' * self.size.sampled}{format_count(self.size.memories)} memories and "
            f"{format_count(self.size.decisions)} decisions"
        )

    def refusal(self, method: str) -> str:
        """The size, the limit, and what would fit."""
        remedies: list[str] = []
        deadline = time.monotonic() + 2  # the refusal should not wait for the best advice
        for window in range(1, min(self.window, 64) + 1):
            if time.monotonic() > deadline:
                break
            size = window_size(self.model, window, self.brancher, enough=self.ram / 32)
            if (needed := self._needs(size, "regret")) > self.ram:
                break
            remedies[:] = [f"--window {window} would fit, in about {format_bytes(needed)}"]
        if method not in ("regret", "belief"):
            remedies = [f"with --method regret, {remedy}" for remedy in remedies]
        if self.fits("belief"):
            remedies.append("the true game would fit with no --window or --method, by beliefs")
        total = format_bytes(self.bytes(method))
        return (
            f"{self.recall} means {self._extent(method)}, which need about {total} of "
            f"RAM, and {format_bytes(self.ram)} is allowed (--max-ram); "
            + (
                "; ".join(remedies)
                or "no window fits: raise the limit, or shrink the game or its horizon"
            )
        )


def too_wide(game: ObserverGame, settings: Settings) -> str:
    """Why even the stages' own tables do not fit."""
    outline = game.outline()
    extent = "at least" if outline.bytes > 10**15 else "up to"  # counting stops there
    return (
        f"with {extent} {format_count(outline.states)} states, "
        f"{format_count(outline.moves)} moves "
        f"and {format_count(outline.guesses)} guesses at a stage, the stages' tables alone need "
        f"about {format_bytes(outline.bytes)} of RAM, and {format_bytes(settings.ram)} is allowed "
        f"(--max-ram); {game.remedy(settings.ram)}"
    )
