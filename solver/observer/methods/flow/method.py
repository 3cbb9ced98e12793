"""The method for swarms whose moves are too many to list."""

import math
from functools import cached_property

from feint.solver.core.budget import Overhead
from feint.solver.core.errors import InputError, TooLargeError
from feint.solver.core.footprint import Footprint
from feint.solver.core.method import Measure, Method, Plan, Runtime, Solver
from feint.solver.core.resources import cores
from feint.solver.core.settings import Settings
from feint.solver.core.units import format_bytes, format_count, plural
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.recall import Recall
from feint.solver.observer.swarm.game import SwarmGame

# Rounded up from what benchmarks/fits/flow.py measures. A *cell* is a start state and a leg.
SECONDS_PER_WORK = 4e-9
_RATES = (3e-5, 5e-6), (1e-5,), (3.5e-3, 3e-6, 5e-7, 5e-6)  # seconds for each of `terms`
_BYTES_PER_LEG, _PER_LEG_AND_WORKER, _PER_CELL, _PER_START = 5000, 500, 40, 4500
_PER_LEG_AND_ACTOR = 500  # its copy of the graph; see benchmarks/fits/actors.py
_MOST_CELLS = 20_000_000  # at one stage, whose labels must fit one Arrow array
_WORTH_ALL_CORES = 200  # legs; shorter annealings spend much of their time in Python


class FlowMethod(Method):
    """With `seconds`, it hands over after about that much of one core's time."""

    name, leaves_gap = "flow", True
    game: SwarmGame

    def __init__(self, game: ObserverGame, settings: Settings, seconds: float = math.inf) -> None:
        if not game.counts_suffice:
            raise InputError(
                f"--method: flow takes no losses, and {game.name} has edges with a 'loss'; set "
                "those to 0, or leave the method out and use at most a few agents"
            )
        super().__init__(game, settings)
        self.seconds, self.legs = seconds, sum(len(layer.legs) for layer in self.game.layers)

    def terms(self) -> tuple[tuple[float, ...], ...]:
        """What the time to start, to finish and to write grows with."""
        stages, legs, starts = len(self.game.layers), self.legs, self.game.start_count
        return (legs, starts), (legs,), (stages, legs, legs * starts, stages * starts)

    @property
    def bytes(self) -> int:
        workers = self.settings.threads or cores()
        per_leg = _BYTES_PER_LEG + _PER_LEG_AND_WORKER * workers
        return self.legs * per_leg + self.game.start_count * self._per_start

    @property
    def footprint(self) -> Footprint:
        per_leg = _PER_LEG_AND_ACTOR + _PER_LEG_AND_WORKER * (self.settings.threads or 1)
        return Footprint(self.bytes, self.settings.workers or 0, self.legs * per_leg)

    @property
    def _per_start(self) -> int:
        return _PER_START + _PER_CELL * self.legs

    @cached_property
    def refusal(self) -> str | None:
        """Why the game does not fit, if it does not."""
        starts, ram = self.game.start_count, self.settings.ram
        most = _MOST_CELLS // max(len(layer.legs) for layer in self.game.layers)
        if self.bytes <= ram and starts <= most:
            shortage = self.footprint.shortage(self.settings, ram)
            return shortage and f"flow's searches {shortage}; use fewer --workers"
        room = ram - self.bytes + self._per_start * starts
        if (most := min(most, room // self._per_start)) > 0:
            return (
                f"the prior has {format_count(starts)} start states, and flow stores a policy for "
                f"each, with room for {most:,} in the {format_bytes(ram)} allowed (--max-ram); "
                "give a 'prior' with fewer, such as {NODE: all}"
            )
        return (
            f"the {self.legs:,} edges of all stages need about {format_bytes(ram - room)} of RAM, "
            f"and {format_bytes(ram)} is allowed (--max-ram); use a shorter 'horizon', a 'goal' or "
            "a smaller graph"
        )

    def offer(self, refused: Method) -> str | None:
        remedy = "the true game would fit with no --window or --method, by the method flow"
        return None if self.refusal else remedy

    @cached_property
    def size(self) -> Measure:
        game, outline = self.game, self.game.outline()
        nodes, starts = sum(len(layer.positions) for layer in game.layers), game.start_count
        figures = outline.figures()
        figures |= {"decisions": outline.stages * outline.moves, "estimated": True}
        figures |= {"nodes": nodes, "edges": self.legs, "start_states": starts}
        figures |= self.footprint.figures()
        extent = (
            f"{Recall()}: flows and cuts on {nodes:,} nodes and {self.legs:,} edges over all "
            f"stages, from {plural(starts, 'start state')}, in {self.footprint}"
        )
        advice = "flow lists no moves, so it suits any number of agents; expect a gap to remain"
        lines = [self.refusal] if self.refusal else [extent, advice]
        return Measure(figures, [*game.describe(), *lines])

    @cached_property
    def plan(self) -> Plan:
        if self.refusal:
            raise TooLargeError(f"{self.game.name}: {self.refusal}")
        threads = cores() if self.legs >= _WORTH_ALL_CORES else 2
        overhead = Overhead.at_rates(_RATES, self.terms())
        return Plan(self.name, {"observer": str(Recall())}, overhead, threads)

    def start(self, runtime: Runtime) -> Solver:
        from feint.solver.observer.methods.flow.solver import FlowSearch  # which needs HiGHS

        work = self.seconds / SECONDS_PER_WORK
        return FlowSearch(self.game, self.settings, runtime.host(self.plan), work)
