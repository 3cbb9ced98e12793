"""Trying regret for a moment, to see whether another method would be quicker."""

from dataclasses import replace

from feint.solver.core.loop import Point, iterate
from feint.solver.core.method import Measure, Method, Plan, Runtime, Solver
from feint.solver.observer.methods.auto.forecast import TELLING, USUAL, Forecast, iterations
from feint.solver.observer.methods.belief.method import BeliefMethod
from feint.solver.observer.methods.explicit.method import LpMethod, RegretMethod

# In forecast seconds:
LONGEST_PROBE = 1.5  # after which regret stays
LONGEST_PROGRAM = 3.0  # beyond which the LP's forecast is too unsure to leave regret for it


class Probe(Method):
    """Regret, until it is started. From then on it is whichever method the try has chosen."""

    def __init__(
        self, regret: RegretMethod, lp: LpMethod, belief: BeliefMethod | None, forecast: Forecast
    ) -> None:
        super().__init__(regret.game, regret.settings)
        self.regret, self.lp, self.belief, self.forecast = regret, lp, belief, forecast
        self.chosen: Method | None = None

    @property
    def size(self) -> Measure:
        return (self.chosen or self.regret).size

    @property
    def plan(self) -> Plan:
        return (self.chosen or self.regret).plan

    def start(self, runtime: Runtime) -> Solver:
        if self.chosen or not self._worth_trying():
            return (self.chosen or self.regret).start(runtime)
        stopping = runtime.stopping
        solver = self.regret.start(replace(runtime, host=runtime.local_host or runtime.host))

        def review(point: Point) -> None:
            if not (stopping.closed(point) or stopping.cut_short(solver)):
                self.chosen = self._verdict(point)

        until = replace(stopping, interrupted=lambda: bool(self.chosen) or stopping.interrupted())
        history = iterate(solver, until, review)[1]
        self.chosen = self.chosen or self.regret  # if the run stops first, regret stays
        if self.chosen is not self.regret:
            runtime.tell([f"{self.regret.name} was tried, and would be slow on this game"])
            return self.chosen.start(runtime)
        if runtime.local_host and not stopping.cut_short(solver):
            here, solver = solver, self.regret.start(runtime)
            solver.restore(dict(here.save()), here.iterations)
        solver.history = history
        return solver

    def _worth_trying(self) -> bool:
        """A limit on iterations would mean another thing to another method."""
        each = self.forecast.iteration(self.regret.sizing.size)
        return (
            self.settings.max_iterations is None
            and 3 * TELLING * each <= LONGEST_PROBE
            and bool(self.belief or self._rivals(USUAL))
        )

    def _verdict(self, point: Point) -> Method | None:
        """The method to go on with, given regret's bounds so far, or None if it is too soon."""
        if point.iteration < TELLING:
            return None
        each = self.forecast.iteration(self.regret.sizing.size)
        rivals = self._rivals(needed := iterations(point, self.settings.gap))
        if rivals and min(rivals.values()) < (needed - point.iteration) * each:
            return min(rivals, key=rivals.__getitem__)
        return self.regret if point.iteration * each >= LONGEST_PROBE else None

    def _rivals(self, needed: float) -> dict[Method, float]:
        """Their seconds. They have poor bounds until late, so they must have time to spare."""
        seconds: dict[LpMethod | BeliefMethod, float] = {}
        if (by_lp := self.forecast.lp(self.regret.sizing.size)) <= LONGEST_PROGRAM:
            seconds[self.lp] = by_lp
        if self.belief:
            seconds[self.belief] = self.forecast.belief(self.belief.programs, needed)
        spare = self.settings.seconds / 10
        return {method: s for method, s in seconds.items() if s <= spare and method.fits}
