"""The method for concealment games: it solves v = T(v) - η and v = T(v) + η for shrinking η.

The first solution gives the lower bounds and the opponent's policy, and the second the upper bounds
and the player's policy. Each is kept only if it passes the checks in `policies.proofs`.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from feint.solver.concealment.newton.iteration import NewtonIteration
from feint.solver.concealment.newton.plateaus import plateau_limits
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.policies.proofs import Proof, backup_violations, upper_violations
from feint.solver.core.arrays import Floats, Ints
from feint.solver.core.loop import Bounds, Stopping, iterate

_SAVED = "policy", "values"  # a proof's keys in a checkpoint, after "lower.", "upper." or "ascent."


class PerturbedNewton:
    """Keeps the opponent's policy with the best lower bounds, and the player's with the upper."""

    def __init__(self, subgame: UndecidedSubgame, gap: float) -> None:
        game, model = subgame.game, subgame.game.model
        self.subgame, self.iterations = subgame, 0
        self.stalled: str | None = None
        self._gap = gap
        self._unproven: NewtonIteration | None = None  # it may be above the lower bounds
        opponent = subgame.opponent
        if opponent is None:
            opponent = model.opponent.evenly(game.regions.trapping)
        self.lower = Proof(opponent, subgame.known_values)
        upper = np.full(len(subgame.undecided), np.inf)
        # Even if the initial state is decided, the gap stays open until the others are solved.
        if not subgame.undecided.any():
            upper = subgame.known_values
        elif game.alpha is not None and subgame.undecided[model.initial]:
            upper = np.where(subgame.undecided, game.alpha, subgame.known_values)
        self.upper = Proof(game.average, upper)
        self._low: NewtonIteration | None = None  # the iteration for the lower bounds
        self._steps = self._run()

    def step(self) -> bool:
        self.iterations += 1
        return next(self._steps, True)

    def certify(self) -> Bounds:
        if not self.subgame.game.feasible:
            return Bounds(math.inf, math.inf)
        if self._unproven is not None:
            self._offer_lower(self._unproven)
        return Bounds(self._at_start(self.lower), self._at_start(self.upper))

    def save(self) -> Iterator[tuple[str, Floats]]:
        proofs = {"lower": self.lower, "upper": self.upper}
        if self._low is not None:
            proofs["ascent"] = Proof(self._low.opponent, self._low.value)
        for name, proof in proofs.items():
            for field, array, order in zip(_SAVED, proof, self._orders(name), strict=True):
                yield f"{name}.{field}", array[order]

    def restore(self, saved: Mapping[str, Floats], iterations: int) -> None:
        def read(name: str) -> Proof:
            fields = zip(_SAVED, self._orders(name), strict=True)
            return Proof(*(saved[f"{name}.{field}"][np.argsort(order)] for field, order in fields))

        game, self.iterations = self.subgame.game, iterations
        lower, upper = read("lower"), read("upper")
        if not (backup_violations(game, *lower, safety=2) & self.subgame.undecided).any():
            self.lower = lower
        if self._at_start(upper) < math.inf and not upper_violations(game, *upper, safety=2).any():
            self.upper = upper
        if "ascent.values" in saved:
            opponent, values = read("ascent")
            self._low = NewtonIteration(self.subgame, values, opponent, 0.0)

    def _orders(self, proof: str) -> tuple[Ints, Ints]:
        """The options and the states by name, as a game read again may number them otherwise."""
        model = self.subgame.game.model
        side = model.player if proof == "upper" else model.opponent
        word = np.argsort(np.argsort(np.array(side.names)))[side.options.items]
        return np.lexsort((word, np.argsort(self._by_name)[side.state])), self._by_name

    @cached_property
    def _by_name(self) -> Ints:
        order: Ints = pc.sort_indices(self.subgame.game.model.states).to_numpy().astype(np.int64)
        return order

    def _at_start(self, proof: Proof) -> float:
        return float(proof.values[self.subgame.game.model.initial])

    def _run(self) -> Iterator[bool]:
        """Yields after each step, to say whether the bounds may have improved."""
        subgame, initial = self.subgame, self.subgame.game.model.initial
        # At first the player heads for the winning states, and the opponent keeps it away.
        distance = np.minimum(subgame.depth * 1.0, subgame.game.alpha or math.inf)
        start = np.where(subgame.undecided, distance, subgame.known_values)
        low = self._low = self._low or NewtonIteration(subgame, start, self.lower.policy, 0.0)
        yield from low.back_up(1e-3)
        low.hold_opponent(until=0.03)
        while low.holding:
            yield from low.advance(1e-9)
            self._unproven = low
            yield False
        steps = 64 * (subgame.depth[initial] + 1)  # a generous guess at the length of a run
        eta = max(self._gap, 1e-6) * max(low.value[initial], 1e-3) / steps
        eta, gap, futile = min(eta, 1e-5), math.inf, 0
        while futile < 3:  # rounds in a row that did not cut the gap by a tenth
            yield from self._raise_lower(low, eta)
            yield from self._find_upper(low, eta)
            lower, upper = self._at_start(self.lower), self._at_start(self.upper)
            futile = futile + 1 if not upper - lower < 0.9 * gap else 0
            if upper == math.inf:  # this much precision is out of reach: settle for less
                eta *= 1000
            elif (gap := upper - lower) > 0:
                # The gap is about proportional to η, so aim for a third of the one asked for.
                eta *= min(max(self._gap * upper / gap / 3, 1e-4), 0.3)
            given_up, low = low.given_up, low.restarted(-eta)
            self._low = low
        self.stalled = self._why_stalled(given_up)

    def _why_stalled(self, given_up: bool) -> str:
        largest = self.lower.values[self.subgame.undecided].max(initial=0)
        cause = (
            "the values no longer improve, as the game turns on very rare moves or very long play"
            if given_up
            else "rounding errors add up over the steps of play, and double precision can prove "
            f"no smaller gap with values of up to {largest:.3g} nats"
        )
        remedy = "give `alpha`" if self.subgame.game.alpha is None else "lower `alpha`"
        return f"{cause}; accept a larger gap, {remedy}, or make the rarest moves less rare"

    def _raise_lower(self, low: NewtonIteration, eta: float) -> Iterator[bool]:
        low.perturbation = -eta
        yield from low.back_up(eta / 20)
        for count in itertools.count(1):
            if low.done(-0.7, 4):
                break
            yield from low.advance(eta / 20)
            self._unproven = low
            yield count % 25 == 0
        self._offer_lower(low)
        yield True

    def _find_upper(self, low: NewtonIteration, eta: float) -> Iterator[bool]:
        """A plateau's margin must exceed the sum of η around it, so a wider one is tried next."""
        for margin in (1e4 * eta, 1e6 * eta, None):
            limits = plateau_limits(self.subgame, low.value, margin) if margin else None
            high = low.restarted(eta, limits)
            yield from high.back_up(eta / 20)
            while not high.done(-3, 0.8):
                yield from high.advance(eta / 20)
                yield False
            proof = Proof(high.player, high.value)
            given = self.subgame.opponent is not None  # then only the policy is wanted
            if given or not upper_violations(self.subgame.game, *proof, safety=2).any():
                if self._at_start(proof) <= self._at_start(self.upper):
                    self.upper = proof
                break
            if limits is None:
                break
        yield True

    def _offer_lower(self, low: NewtonIteration) -> None:
        self._unproven, proof = None, Proof(low.opponent.copy(), low.value)
        if self._at_start(self.upper) == math.inf:  # unproven, but the best guess so far
            self.upper = self.upper._replace(policy=low.player)
        violations = backup_violations(self.subgame.game, *proof, safety=2) & self.subgame.undecided
        if not violations.any() and self._at_start(proof) >= self._at_start(self.lower):
            self.lower = proof


def converge(subgame: UndecidedSubgame, gap: float) -> PerturbedNewton:
    """Run the method to the end, for the studies that need an optimal policy on the way."""
    method = PerturbedNewton(subgame, gap)
    iterate(method, Stopping(gap, floor=1e-3 * gap))
    return method
