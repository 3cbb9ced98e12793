"""What the methods that need a game's tables have in common: counting it, and refusing it."""

from abc import abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any

from feint.solver.core import budget
from feint.solver.core.errors import InputError, TooLargeError
from feint.solver.core.footprint import Footprint
from feint.solver.core.method import Measure, Method, Plan
from feint.solver.core.settings import Settings
from feint.solver.core.units import format_bytes, format_count, plural
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.recall import Recall
from feint.solver.observer.sequence_form.branching import Brancher
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph, window_graph
from feint.solver.observer.sequence_form.size import OVERHEAD_BYTES, Size, window_size
from feint.solver.observer.sequence_form.tabulated import tabulated_graph
from feint.solver.registry import KINDS, resolve

_PER_STAGE = 12_000  # bytes of Python objects; see benchmarks/fits/sequence_form_bytes.py
# Bytes of a worker's copy of the memory graph, as it is received; see benchmarks/fits/actors.py.
_GRAPH_PER_MEMORY, _GRAPH_PER_DECISION = 60, 16
SECONDS_PER_BYTE = 3e-9  # to build the stages' tables; see benchmarks/fits/overhead.py


class Sizing:
    """A game under some settings, with the counts that methods share, each made when wanted."""

    def __init__(self, game: ObserverGame, settings: Settings) -> None:
        if settings.memory is not None and settings.window is not None:
            raise InputError("--window and --memory were both given; keep one")
        self.game, self.settings, self.ram = game, settings, settings.ram
        window = settings.window if isinstance(settings.window, int) else None
        self.recall = Recall(window, settings.memory.name if settings.memory else None)
        self.window, self.brancher = window or game.outline().stages, Brancher()
        self.workers = settings.workers or 0
        self.tables_fit = not game.unlisted and game.outline().bytes <= self.ram

    @cached_property
    def _custom(self) -> tuple[MemoryGraph, Size] | None:
        memory = self.settings.memory
        return tabulated_graph(self.game.model, memory, self.ram) if memory else None

    @cached_property
    def size(self) -> Size:
        """Of the game in sequence form."""
        if self._custom:
            return self._custom[1]
        return window_size(self.game.model, self.window, self.brancher)

    @cached_property
    def graph(self) -> MemoryGraph:
        if self._custom:
            return self._custom[0]
        return window_graph(self.game.model, self.window, self.brancher)

    def has_at_most(self, decisions: float) -> bool:
        """Whether the sequence form does. Counting stops beyond that many."""
        if self._custom or "size" in vars(self):
            return self.size.decisions <= decisions
        size = window_size(self.game.model, self.window, self.brancher, enough=decisions)
        if size.decisions <= decisions:
            self.size = size
        return size.decisions <= decisions

    def with_tables(self, more: int) -> int:
        """The bytes of the stages' tables, and of this much beside them."""
        outline = self.game.outline()
        return outline.bytes + max(more - outline.scratch, 0) + _PER_STAGE * outline.stages

    def shard_bytes(self, size: Size) -> tuple[int, int]:
        """Of a sequence form: what every shard has a copy of, and what the shards divide."""
        graph = _GRAPH_PER_MEMORY * size.memories + _GRAPH_PER_DECISION * size.distinct
        on_driver = OVERHEAD_BYTES["memories"] * size.memories
        return self.with_tables(0) + graph + 8 * size.payoffs, size.bytes - on_driver

    def require_tables(self, method: Method) -> None:
        """Refuse a game whose stages' tables would take too much memory, or too long to build."""
        game = self.game
        if not self.tables_fit:
            raise TooLargeError(f"{game.name}: {self.too_wide(method)}")
        if "model" not in vars(game):
            seconds = SECONDS_PER_BYTE * game.outline().bytes
            budget.current().require(f"{game.name}: building its tables", seconds)

    def too_wide(self, refused: Method) -> str:
        """Why even the stages' own tables do not fit."""
        outline = self.game.outline()
        extent = "at least" if outline.bytes > 10**15 else "up to"  # counting stops there
        reason = self.game.unlisted or (
            f"with {extent} {format_count(outline.states)} states, "
            f"{format_count(outline.moves)} moves and {format_count(outline.guesses)} guesses at a "
            f"stage, the stages' tables alone need about {format_bytes(outline.bytes)} of RAM, and "
            f"{format_bytes(self.ram)} is allowed (--max-ram)"
        )
        return "; ".join(filter(None, [reason, self.offers(refused), self.game.remedy(self.ram)]))

    def offers(self, refused: Method) -> str:
        """How the other methods could solve the game."""
        found = []
        for kind in map(resolve, KINDS[self.game.kind].methods.values()):
            offer = None
            if not issubclass(kind, ListingMethod):
                with suppress(InputError):  # it does not take this game
                    offer = kind(self.game, self.settings).offer(refused)
            elif self.tables_fit:
                offer = kind(self.game, self.settings, self).offer(refused)
            if offer:
                needs_cpu = self.settings.device == "cuda" and "device" not in kind.takes
                found.append("with --device cpu, " * needs_cpu + offer)
        return "; ".join(found)


class ListingMethod(Method):
    """A method that needs every state and move listed, in `game.model`."""

    game: ObserverGame

    def __init__(self, game: ObserverGame, settings: Settings, sizing: Sizing | None = None):
        super().__init__(game, settings)
        self.sizing = sizing or Sizing(game, settings)

    @property
    @abstractmethod
    def bytes(self) -> int:
        """The peak memory of a solve."""

    @abstractmethod
    def counts(self) -> tuple[dict[str, Any], str]:
        """What it will work on, as figures and in words."""

    @abstractmethod
    def prepare(self) -> Plan:
        """The plan for a game that fits."""

    def advice(self) -> list[str]:
        """Further lines about the game's size."""
        return []

    @property
    def footprint(self) -> Footprint:
        """By default every Ray worker has the stages' tables, and nothing leaves the driver."""
        workers = min(self.sizing.workers, self.most_workers or self.sizing.workers)
        return Footprint(self.bytes, workers, self.sizing.with_tables(0))

    @property
    def fits(self) -> bool:
        sizing = self.sizing
        return sizing.tables_fit and not self.footprint.shortage(self.settings, sizing.ram)

    @cached_property
    def size(self) -> Measure:
        game, sizing = self.game, self.sizing
        if not sizing.tables_fit:
            outline = game.outline()
            estimate = {"decisions": outline.stages * outline.moves, "estimated": True}
            return Measure(outline._asdict() | estimate, [*game.describe(), sizing.too_wide(self)])
        outline, (counts, extent) = game.model.outline(), self.counts()
        tables = (
            f"per stage: up to {plural(outline.states, 'state')}, "
            f"{plural(outline.moves, 'move')} and {plural(outline.guesses, 'guess', 'guesses')}"
        )
        total = f"{sizing.recall}: {extent}, in {self.footprint}"
        lines = [*game.describe(), tables, total, *self.advice()]
        return Measure(outline.figures() | self.footprint.figures() | counts, lines)

    @cached_property
    def plan(self) -> Plan:
        self.require_room()
        return self.prepare()

    def require_room(self) -> None:
        """Refuse a game that does not fit, with its size, the limit, and what would fit."""
        sizing = self.sizing
        sizing.require_tables(self)
        if self.fits:
            return
        if sizing.workers and self.bytes <= sizing.ram:
            remedies = "use fewer --workers"
        elif (remedies := sizing.offers(self)) and sizing.workers:
            remedies = f"in one process, {remedies}"
        raise TooLargeError(
            f"{self.game.name}: {sizing.recall} means {self.counts()[1]}, which "
            f"{self.footprint.shortage(self.settings, sizing.ram)}; "
            + (remedies or "no window fits: raise the limit, or shrink the game or its horizon")
        )
