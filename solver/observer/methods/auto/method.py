"""`auto`: the method to begin with, and those to turn to when one stalls."""

import math
from collections.abc import Sequence
from functools import cached_property

from feint.solver.core import budget
from feint.solver.core.budget import BRIEF
from feint.solver.core.loop import Bounds
from feint.solver.core.method import Measure, Method, Plan, Runtime, Solver
from feint.solver.core.settings import Settings
from feint.solver.observer.methods.auto.forecast import USUAL, Forecast
from feint.solver.observer.methods.auto.probe import Probe
from feint.solver.observer.methods.auto.relay import EXACT_GAP, Relay
from feint.solver.observer.methods.belief.method import BeliefMethod
from feint.solver.observer.methods.explicit.method import LpMethod, RegretMethod
from feint.solver.observer.methods.flow.method import FlowMethod
from feint.solver.observer.methods.sizing import SECONDS_PER_BYTE, ListingMethod, Sizing
from feint.solver.observer.model import FINEST_GAP, ObserverGame
from feint.solver.registry import OBSERVER_METHODS, resolve

# In decisions; benchmarks/fits/auto.py measures what each costs.
SMALL_TREE = 20_000  # is always worth a try with regret
SMALL_PROGRAM = 200_000  # is solved to the last digits soonest as one LP
LARGEST_TREE = 30_000_000
QUICK_BELIEF = 10.0  # forecast seconds, within which flow's bounds would come little sooner
MOMENT = 0.5  # forecast seconds that a small game may take to be finished exactly


class Auto(Method):
    name, takes = "auto", RegretMethod.takes

    def __init__(self, game: ObserverGame, settings: Settings) -> None:
        super().__init__(game, settings)
        self.sizing = Sizing(game, settings)
        self.regret = RegretMethod(game, settings, self.sizing)
        self.lp = LpMethod(game, settings, self.sizing)
        self.belief = BeliefMethod(game, settings, self.sizing)
        self.true_game = not (settings.window or settings.memory)
        self._resumed = False

    @cached_property
    def flow(self) -> FlowMethod | None:
        if not (self.true_game and self.game.counts_suffice):
            return None
        return FlowMethod(self.game, self.settings)

    @cached_property
    def forecast(self) -> Forecast:
        return Forecast(self.game.model)

    def seconds(self, method: Method) -> float:
        """How long a method that lists every move should take, before anything has been tried."""
        if isinstance(method, BeliefMethod):
            return self.forecast.belief(self.belief.programs, USUAL)
        if isinstance(method, LpMethod):
            return self.forecast.lp(self.sizing.size)
        return USUAL * self.forecast.iteration(self.sizing.size)

    @cached_property
    def first(self) -> Method:
        """The method that the run is named after: an exact one, if there is room and time."""
        if self.settings.device == "cuda":  # no other can use it
            return self.regret
        if (flow := self.flow) is None or (flow.refusal and self.sizing.tables_fit):
            return self.quickest()
        if not self.sizing.tables_fit or SECONDS_PER_BYTE * self.game.outline().bytes > BRIEF:
            return flow
        if (exact := self.quickest()) is not self.belief:
            return exact
        if not self.belief.fits:
            return flow
        overhead = exact.plan.overhead
        in_time = overhead.start <= max(self.settings.seconds / 3, BRIEF)
        return exact if in_time and budget.current().allows(sum(overhead)) else flow

    @cached_property
    def opening(self) -> FlowMethod | None:
        """Flow for a share of the time, where belief would be slow to give bounds of its own."""
        if not self.flow or self.first is not self.belief or self.flow.refusal:
            return None
        seconds, limit = self.seconds(self.belief), self.settings.seconds / 3
        if seconds <= min(QUICK_BELIEF, limit) or self.settings.max_iterations is not None:
            return None
        opening = FlowMethod(self.game, self.settings, min(seconds / 20, limit))
        return opening if budget.current().allows(sum(opening.plan.overhead)) else None

    def allowed(self, method: Method) -> float:
        """Seconds on the clock. The opening's own share leaves out its search for cuts."""
        if method is not self.opening:
            return math.inf
        return min(self.seconds(self.belief), self.settings.seconds / 3)

    def following(self, tried: Sequence[str], bounds: Bounds) -> Method | None:
        """The method to go on with, after these have stalled with these bounds."""
        if bounds.relative_gap <= FINEST_GAP or self.first is self.flow:
            return None
        if self.first.plan.method not in tried:
            return self.first
        untried = (each for each in (self.lp, self.belief, self.regret) if each.name not in tried)
        return next(filter(self._can_follow, untried), None)

    def finisher(self) -> Method | None:
        """A method that closes the rest of the gap in a moment, if the game is that small.

        Policies that are only near the value may send much of the swarm where exact ones send none.
        """
        settings, sizing = self.settings, self.sizing
        if not EXACT_GAP < settings.gap <= Settings().gap or settings.max_iterations is not None:
            return None
        if not isinstance(self.first, Probe | ListingMethod):
            return None
        exact = settings.model_copy(update={"gap": EXACT_GAP})
        for kind, suits in (
            (LpMethod, sizing.has_at_most(SMALL_TREE)),
            (BeliefMethod, self.true_game),
        ):
            method = kind(self.game, exact, sizing)
            if suits and self.seconds(method) <= MOMENT and method.fits:
                return method
        return None

    def quickest(self) -> Method:
        """Of the methods that list every move, the one that should close the gap soonest."""
        sizing = self.sizing
        if not sizing.tables_fit:
            return self.regret  # which says why it cannot
        sizing.require_tables(self)
        # A prohibitive payoff is answered with minute probabilities, which regret cannot find.
        exact = self.settings.gap < 1e-6 or self.game.model.spread > 1e5
        if self.true_game and not self._tree_pays(SMALL_PROGRAM if exact else SMALL_TREE):
            return self.belief
        if exact and sizing.has_at_most(SMALL_PROGRAM) and self.lp.fits:
            return self.lp
        return Probe(self.regret, self.lp, self.belief if self.true_game else None, self.forecast)

    def _tree_pays(self, small: int) -> bool:
        if not self.sizing.has_at_most(small):
            most = self.forecast.tree_within(self.seconds(self.belief))
            if not self.sizing.has_at_most(min(most, LARGEST_TREE)):
                return False
        return self.regret.fits

    def _can_follow(self, method: ListingMethod) -> bool:
        """It must fit beside what is kept of the methods before it, and in the time left."""
        if method is self.belief:
            suits = self.true_game
        else:
            suits = self.sizing.has_at_most(SMALL_PROGRAM if method is self.lp else LARGEST_TREE)
        fits = suits and 2 * method.bytes <= self.sizing.ram
        return fits and budget.current().allows(sum(method.plan.overhead))

    def _named(self, name: str) -> Method:
        own = self.regret, self.lp, self.belief, self.flow
        known: dict[str, Method] = {each.name: each for each in own if each}
        return known.get(name) or resolve(OBSERVER_METHODS[name])(self.game, self.settings)

    def resume_as(self, name: str) -> None:
        self.first, self._resumed = self._named(name), True

    @property
    def size(self) -> Measure:
        return self.first.size

    @property
    def plan(self) -> Plan:
        return self.first.plan

    def start(self, runtime: Runtime) -> Solver:
        def named(name: str) -> Method:
            return (name == FlowMethod.name and self.opening) or self._named(name)

        first = self.first if self._resumed else self.opening or self.first
        return Relay(first, self.following, self.finisher, named, self.allowed, runtime)
