"""The method that `auto` begins with, and the one that it turns to if regret proves slow."""

from functools import cached_property

from feint.solver.loop import Point
from feint.solver.observer import forecast
from feint.solver.observer.sizing import Sizing

_SMALL_TREE = 20_000  # decisions up to which a tree is always worth a try
_LARGEST_TREE = 30_000_000
_LARGEST_PROGRAM = 200_000
_LARGEST_AUDITION = 2_000_000
_AUDITION = 1.5  # forecast seconds, after which regret stays


class Choice:
    def __init__(self, sizing: Sizing) -> None:
        self.sizing, self.model, self.settings = sizing, sizing.model, sizing.settings
        self.true_game = not (self.settings.window or self.settings.memory)
        # A prohibitive payoff is answered with minute probabilities, which regret cannot find.
        self.prohibitive = self.model.largest > 1e5 * self.model.unit
        self.exact = self.prohibitive or self.settings.gap < 1e-6  # past what beliefs reach

    @cached_property
    def method(self) -> str:
        if self.settings.method != "auto":
            return self.settings.method
        if self.true_game and not self._tree_pays():
            return "belief"
        return "lp" if self.prohibitive and self._program_fits() else "regret"

    @property
    def provisional(self) -> bool:
        """Whether `review` may change it. A limit on iterations would mean another thing then."""
        settings = self.settings
        if (settings.method, self.method, settings.max_iterations) != ("auto", "regret", None):
            return False
        return self.sizing.size.decisions <= _LARGEST_AUDITION and (
            self.true_game or self._program_fits()
        )

    def review(self, point: Point) -> str | None:
        """The method to go on with, given regret's bounds so far, or None if it is too soon."""
        each = forecast.iteration_seconds(self.sizing.size)
        if point.iteration < forecast.TELLING:
            return None
        needed = forecast.iterations(point, self.settings.gap)
        rivals = {"lp": forecast.lp_seconds(self.sizing.size)} if self._program_fits() else {}
        if self.true_game and not (self.exact and rivals) and self.sizing.fits("belief"):
            rivals["belief"] = forecast.belief_seconds(self.model, self.sizing.belief, needed)
        # The rivals have poor bounds or none until late, so they must have time to spare.
        bar = min((needed - point.iteration) * each, self.settings.seconds / 10)
        if rivals and min(rivals.values()) < bar:
            return min(rivals, key=rivals.__getitem__)
        return "regret" if point.iteration * each >= _AUDITION else None

    def _tree_pays(self) -> bool:
        sizing = self.sizing
        if not sizing.has_at_most(_LARGEST_PROGRAM if self.exact else _SMALL_TREE):
            rival = forecast.belief_seconds(self.model, sizing.belief, forecast.USUAL)
            if not sizing.has_at_most(min(forecast.decisions_within(rival), _LARGEST_TREE)):
                return False
        return sizing.fits("regret")

    def _program_fits(self) -> bool:
        return self.sizing.size.decisions <= _LARGEST_PROGRAM and self.sizing.fits("lp")
