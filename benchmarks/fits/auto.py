"""Fits the forecasts by which `auto` chooses, and measures what its thresholds rest on.

Run `python -m benchmarks.fits.auto [SECONDS]`. It draws seeded games until the time is up, and
takes the CPU time of each method on one thread. Each solve may take a hundredth of that time, so
a short run sees only quick solves, and its fitted powers come out too low. It checks the constants
in use; give it an hour before replacing them.
"""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from benchmarks.choices import draw_games
from feint.solver.core.loop import Point, Status, Stopping, iterate
from feint.solver.core.method import Method, Runtime
from feint.solver.core.settings import Settings
from feint.solver.observer.methods.auto import forecast
from feint.solver.observer.methods.auto.forecast import IN_USE, Constants, Forecast
from feint.solver.observer.methods.auto.method import LARGEST_TREE, SMALL_PROGRAM, SMALL_TREE, Auto
from feint.solver.observer.methods.auto.probe import LONGEST_PROBE, LONGEST_PROGRAM

GAP, FINE_GAP = 1e-4, 1e-8


class Timing(NamedTuple):
    seconds: float  # infinite if the gap was not reached
    each: float  # of an iteration
    history: tuple[Point, ...]


class Sample(NamedTuple):
    auto: Auto
    regret: Timing
    fine_regret: Timing
    lp: Timing
    belief: Timing | None

    @property
    def decisions(self) -> int:
        return self.auto.sizing.size.decisions

    @property
    def needed(self) -> float:
        """The iterations that the probe would forecast for regret."""
        return predicted(self.regret.history, forecast.TELLING)


def predicted(history: tuple[Point, ...], after: int) -> float:
    point = next((point for point in history if point.iteration >= after), None)
    return forecast.iterations(point, GAP) if point else history[-1].iteration


def timing(method: Method, gap: float, patience: float) -> Timing:
    began, end = time.process_time(), time.perf_counter() + patience
    solver = method.start(Runtime())
    built = time.process_time()
    status, history = iterate(solver, Stopping(gap, deadline=lambda: end))
    now = time.process_time()
    solver.answer(gather=False)
    seconds = now - began if status == Status.CONVERGED else math.inf
    return Timing(seconds, (now - built) / max(solver.iterations, 1), history)


def samples(seconds: float) -> Iterator[Sample]:
    patience, end = seconds / 100, math.inf
    for make, settings in draw_games(np.random.default_rng(1)):
        auto = Auto(make(), Settings(**settings))
        if not auto.sizing.has_at_most(3 * SMALL_PROGRAM):
            continue
        fine = Auto(auto.game, Settings(**settings, gap=FINE_GAP))
        sample = Sample(
            auto,
            timing(auto.regret, GAP, patience),
            timing(fine.regret, FINE_GAP, patience / 2),
            timing(auto.lp, GAP, patience),
            timing(auto.belief, GAP, patience) if auto.true_game else None,
        )
        if end < math.inf:
            yield sample
        elif sample.belief:  # every kernel is loaded now
            end = time.perf_counter() + seconds
        if time.perf_counter() > end:
            return


def errors(drawn: list[Sample], constants: Constants) -> dict[str, list[float]]:
    """The logarithm of each forecast over the time that was measured."""
    found: dict[str, list[float]] = {"iteration": [], "lp": [], "belief": []}
    for sample in drawn:
        guess, size = Forecast(sample.auto.game.model, constants), sample.auto.sizing.size
        if sample.regret.history[-1].iteration >= forecast.TELLING:
            found["iteration"].append(math.log(guess.iteration(size) / sample.regret.each))
        if sample.lp.seconds < math.inf:
            found["lp"].append(math.log(guess.lp(size) / sample.lp.seconds))
        if sample.belief and sample.belief.seconds < math.inf:
            seconds = guess.belief(sample.auto.belief.programs, max(sample.needed, 1))
            found["belief"].append(math.log(seconds / sample.belief.seconds))
    return found


def fit(drawn: list[Sample]) -> Constants:
    def residuals(logs: Any) -> Any:
        return np.concatenate(list(errors(drawn, Constants(*np.exp(logs))).values()))

    return Constants(*np.exp(least_squares(residuals, np.log(IN_USE), loss="soft_l1").x))


def spread(values: Iterable[float]) -> str:
    found = list(values)
    if not found:
        return "no games"
    low, middle, high = np.percentile(found, [10, 50, 90], method="nearest")
    return f"{middle:.3g} (80% within {low:.3g} to {high:.3g}, {len(found)} games)"


def wins(drawn: list[Sample], limit: int, race: Callable[[Sample], tuple[float, float]]) -> str:
    """How often the first of two times is the less, around a limit on decisions."""
    parts = []
    for low, high in ((0, limit // 10), (limit // 10, limit), (limit, math.inf)):
        times = [race(sample) for sample in drawn if low < sample.decisions <= high]
        won, lost = sum(a < b for a, b in times), sum(a > b for a, b in times)
        parts.append(f"{won} of {won + lost} up to {high:,}")
    return ", ".join(parts)


def report(drawn: list[Sample]) -> Iterator[str]:
    fitted = fit(drawn)
    for name, used, found in zip(Constants._fields, IN_USE, fitted, strict=True):
        yield f"{name}: {used:.3g} in use, {found:.3g} fitted"
    for label, constants in (("in use", IN_USE), ("fitted", fitted)):
        for name, logs in errors(drawn, constants).items():
            yield f"{name}, forecast over measured, {label}: {spread(np.exp(logs))}"
    solved = [sample.regret.history for sample in drawn if sample.regret.seconds < math.inf]
    yield f"USUAL {forecast.USUAL}: regret's iterations are {spread(h[-1][0] for h in solved)}"
    for after in (10, forecast.TELLING, 100):
        ratios = (predicted(h, after) / h[-1][0] for h in solved if h[-1][0] > 100)
        yield f"TELLING {after}: iterations forecast over needed: {spread(ratios)}"
    trees = [sample for sample in drawn if sample.belief]
    score = wins(
        trees, SMALL_TREE, lambda s: (s.regret.seconds, s.belief.seconds if s.belief else 0)
    )
    yield f"SMALL_TREE {SMALL_TREE:,}: regret beats belief in {score}"
    score = wins(drawn, SMALL_PROGRAM, lambda s: (s.lp.seconds, s.fine_regret.seconds))
    yield f"SMALL_PROGRAM {SMALL_PROGRAM:,}: to a gap of {FINE_GAP}, lp beats regret in {score}"
    each = LARGEST_TREE * fitted.per_decision
    yield f"LARGEST_TREE {LARGEST_TREE:,}: regret usually takes {each * forecast.USUAL:.0f} s there"
    stretch = np.exp(-np.array(errors(drawn, IN_USE)["iteration"]))
    yield f"LONGEST_PROBE {LONGEST_PROBE}: its real seconds are {spread(LONGEST_PROBE * stretch)}"
    stretch = np.exp(-np.array(errors(drawn, IN_USE)["lp"]))
    yield f"LONGEST_PROGRAM {LONGEST_PROGRAM}: real seconds are {spread(LONGEST_PROGRAM * stretch)}"


if __name__ == "__main__":
    print(*report(list(samples(float(sys.argv[1]) if sys.argv[1:] else 100))), sep="\n")
