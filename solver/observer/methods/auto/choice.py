"""The method that `auto` begins with, and those that it turns to if that is slow or stalls."""

from functools import cached_property

from feint.solver.core.loop import Bounds, Point
from feint.solver.observer.methods.auto.forecast import TELLING, USUAL, Forecast, iterations
from feint.solver.observer.methods.sizing import Sizing
from feint.solver.observer.model import FINEST_GAP

# In decisions:
_SMALL_TREE = 20_000  # is always worth a try
_LARGEST_TREE = 30_000_000
_SMALL_PROGRAM = 200_000  # gives the last digits soonest
# In forecast seconds:
_AUDITION = 1.5  # after which regret stays
_LONGEST_PROGRAM = 3.0  # beyond which the forecast is too unsure to leave regret for


class Choice:
    def __init__(self, sizing: Sizing) -> None:
        self.sizing, self.model, self.settings = sizing, sizing.model, sizing.settings
        self.forecast = Forecast(self.model)
        self.true_game = not (self.settings.window or self.settings.memory)

    @cached_property
    def method(self) -> str:
        sizing, model = self.sizing, self.model
        if self.settings.method != "auto":
            return self.settings.method
        # A prohibitive payoff is answered with minute probabilities, which regret cannot find.
        exact = self.settings.gap < 1e-6 or model.spread > 1e5
        if self.true_game and not self._tree_pays(_SMALL_PROGRAM if exact else _SMALL_TREE):
            return "belief"
        small = sizing.size.decisions <= _SMALL_PROGRAM and sizing.fits("lp")
        return "lp" if exact and small else "regret"

    @property
    def provisional(self) -> bool:
        """Whether `review` may change it. A limit on iterations would mean another thing then."""
        settings = self.settings
        return (
            (settings.method, self.method, settings.max_iterations) == ("auto", "regret", None)
            and 3 * TELLING * self.forecast.iteration(self.sizing.size) <= _AUDITION
            and bool(self.true_game or self._rivals(USUAL))
        )

    def review(self, point: Point) -> str | None:
        """The method to go on with, given regret's bounds so far, or None if it is too soon."""
        if point.iteration < TELLING:
            return None
        each = self.forecast.iteration(self.sizing.size)
        rivals = self._rivals(needed := iterations(point, self.settings.gap))
        if rivals and min(rivals.values()) < (needed - point.iteration) * each:
            return min(rivals, key=rivals.__getitem__)
        return "regret" if point.iteration * each >= _AUDITION else None

    def following(self, first: str, stalled: str, bounds: Bounds) -> str | None:
        """The method to try after one has stalled, in a run that began with `first`."""
        if bounds.relative_gap <= FINEST_GAP:
            return None
        order = list(dict.fromkeys([first, "lp", "belief", "regret"]))
        return next(filter(self._can_try, order[order.index(stalled) + 1 :]), None)

    def _can_try(self, method: str) -> bool:
        """Each must fit beside the state of the method that stalled."""
        sizing = self.sizing
        if method == "belief":
            suits = self.true_game
        else:
            most = _SMALL_PROGRAM if method == "lp" else _LARGEST_TREE
            suits = sizing.has_at_most(most) if self.true_game else sizing.size.decisions <= most
        return suits and 2 * sizing.bytes(method) <= sizing.ram

    def _rivals(self, needed: float) -> dict[str, float]:
        """Their seconds. They have poor bounds until late, so they must have time to spare."""
        sizing, seconds = self.sizing, {}
        if (by_lp := self.forecast.lp(sizing.size)) <= _LONGEST_PROGRAM:
            seconds["lp"] = by_lp
        if self.true_game:
            seconds["belief"] = self.forecast.belief(sizing.belief, needed)
        spare = self.settings.seconds / 10
        return {name: s for name, s in seconds.items() if s <= spare and sizing.fits(name)}

    def _tree_pays(self, small: int) -> bool:
        sizing, forecast = self.sizing, self.forecast
        if not sizing.has_at_most(small):
            most = forecast.tree_within(forecast.belief(sizing.belief, USUAL))
            if not sizing.has_at_most(min(most, _LARGEST_TREE)):
                return False
        return sizing.fits("regret")
