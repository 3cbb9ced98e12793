"""Newton's method for the perturbed Shapley equation v = T(v) + η, on the undecided states.

    T(v)(s) = max_y -log Σ_a π_avg(s,a) exp(-Σ_b y_b E[v(next) | s,a,b])

The perturbation η is a small cost on every step. It leaves room for error: if η < 0, an approximate
solution has T(v) ≥ v and is a lower bound, and if η > 0, it has T(v) ≤ v and is an upper bound.

Write r = T(v) + η - v for the residual, and P for the chain of the two greedy policies. There are
three kinds of step:

- The usual one is Newton's on exp(-v). By Jensen's inequality it never passes the solution, however
  roughly its linear system is solved, but it raises a value by at most 21 nats.
- Where that is slow, the opponent's policy is held, and the player's problem against it is solved
  by Newton's method on v, as in Hoffman and Karp's algorithm. With the policy free, that method
  would overshoot, and the opponent's next policy would keep the error.
- Both are slow where the opponent deters an action by a rare reply, since its greedy policy deters
  only just enough for the present values. A proximal step finds its policy for values far ahead.
"""

import math
from collections.abc import Iterator

import numpy as np

from feint.solver.concealment.linear.chains import Chain
from feint.solver.concealment.linear.elimination import SMALL
from feint.solver.concealment.newton.backup import backup
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.core.arrays import Floats

# After these numbers of steps in which the residual has not halved:
_HOLD_AFTER = 6  # the opponent's policy is held, and linear systems are solved exactly
_PROXIMAL_AFTER = 12  # proximal steps begin
_GIVE_UP_AFTER = 60

_LARGEST = 1e305
_THIN = 10  # states for each step of depth, up to which elimination is cheap


class NewtonIteration:
    """Values, and the policies that are greedy for them. Call `back_up` once, then `advance`.

    Its generators yield False wherever the run can be stopped. Their `tolerance` is how far the
    opponent's replies may be from its best ones.
    """

    def __init__(
        self,
        subgame: UndecidedSubgame,
        value: Floats,
        opponent: Floats,
        perturbation: float,
        limits: tuple[Floats, Floats] | None = None,  # a floor and a cap on the values
    ) -> None:
        game, model, depth = subgame.game, subgame.game.model, subgame.depth.max()
        most = _LARGEST if game.alpha is None else game.alpha
        self._floor, self._cap = (np.minimum(limit, most) for limit in limits or (0.0, most))
        self.value, self.opponent = np.clip(value, self._floor, self._cap), opponent.copy()
        self.perturbation = perturbation
        self._subgame, self._model, self._states = subgame, model, np.flatnonzero(subgame.undecided)
        self._player = np.where(subgame.undecided[model.player.state], 0.0, game.average)
        self._has_choice = model.player.total(subgame.allowed) > 1
        self._change = np.zeros(len(value))  # T(value) - value
        self._sweeps = int(np.clip(3 * depth, 100, 1000))  # for a change to reach every state
        self._exact = bool(len(value) <= max(SMALL, _THIN * depth))  # or else Gauss-Seidel sweeps
        self._halved_to, self._slow_steps = math.inf, 0  # the residual then, and the steps since
        self._far_below = False  # whether the last step came near the most that one can rise
        self._hold_until: float | None = None  # the residual that frees the opponent's policy
        self._held_steps = 0
        self._horizon = 1000.0  # the steps of play that a proximal step looks ahead
        self._highest = 0.0  # the sum of the values when a proximal step last raised it notably

    @property
    def holding(self) -> bool:
        return self._hold_until is not None

    @property
    def given_up(self) -> bool:
        return self._slow_steps > _GIVE_UP_AFTER

    @property
    def player(self) -> Floats:
        """The greedy policy, and the average one where the value is at its cap."""
        capped = (self.value >= self._cap)[self._model.player.state]
        return np.where(capped, self._subgame.game.average, self._player)

    def restarted(
        self, perturbation: float, limits: tuple[Floats, Floats] | None = None
    ) -> "NewtonIteration":
        """A new iteration from these values."""
        new = NewtonIteration(self._subgame, self.value, self.opponent, perturbation, limits)
        new._exact, new._horizon = self._exact, self._horizon
        return new

    def hold_opponent(self, until: float) -> None:
        """Hold the opponent's policy until the largest residual is this small."""
        self._hold_until, self._far_below, self._held_steps = until, False, 0

    def done(self, low: float, high: float) -> bool:
        """Whether the residuals are between these multiples of |η|, or no longer shrink."""
        return self.given_up or (not self.holding and self._within(low, high))

    def back_up(self, tolerance: float) -> Iterator[bool]:
        """Apply T to the values, which gives both greedy policies and the residual."""
        model, subgame, value = self._model, self._subgame, self.value
        given = self._states, *model.layout, subgame.log_weight, model.expected(value), value
        slack = math.inf if self.holding or subgame.opponent is not None else tolerance
        results, at = (self._player, self.opponent, self._change), (0, 0)
        while (at := backup(*given, slack, subgame.widest, *results, *at))[0] < len(self._states):
            yield False
        self._find_residual()
        if self._hold_until is None:
            self._slow_steps += 1
            if self._error < self._halved_to / 2:
                self._halved_to, self._slow_steps = self._error, 0
            return
        self._held_steps += 1
        self._exact |= self._held_steps > 4 * _HOLD_AFTER
        solved = self._error <= self._hold_until or self._within(-0.5, 0.5)
        if solved or self._held_steps > _GIVE_UP_AFTER:
            self._hold_until = None
            yield from self.back_up(tolerance)

    def advance(self, tolerance: float) -> Iterator[bool]:
        """Improve the values, and back them up."""
        free = not self.holding and self._subgame.opponent is None
        if free and self._slow_steps > _PROXIMAL_AFTER:
            yield from self._proximal_step(tolerance)
        self._exact |= self._slow_steps > _HOLD_AFTER
        slow = self._slow_steps % _HOLD_AFTER == _HOLD_AFTER - 1
        if not self.holding and (self._far_below or slow):
            self.hold_opponent(until=self._error / 100)
        step = self._newton_step() if self.holding else self._exponential_newton_step()
        step = np.clip(np.nan_to_num(step), -_LARGEST, _LARGEST)
        step = np.where(self._moving, step, self._unclipped)
        self.value = np.clip(self.value + step, self._floor, self._cap)
        yield from self.back_up(tolerance)

    def _find_residual(self) -> None:
        """The residual, cut off at the limits, and the states that no limit keeps from moving."""
        undecided, value = self._subgame.undecided, self.value
        rounding = 16 * self._model.rounding * (self._subgame.leaving * value + self._has_choice)
        self._margin = abs(self.perturbation) + rounding  # each state's |η| covers its rounding
        residual = self._change + np.sign(self.perturbation) * self._margin
        self._unclipped = residual = np.where(undecided, residual, 0)
        down, up = self._floor - value, self._cap - value
        self._residual = np.clip(residual, down, up)
        self._moving = undecided & (residual < up)
        self._moving &= (residual > down) | (self.holding & (down < 0))
        self._error = float(abs(self._residual).max())

    def _within(self, low: float, high: float) -> bool:
        near = (low * self._margin <= self._unclipped) & (self._unclipped <= high * self._margin)
        return bool((near | (self._residual == 0)).all())

    def _newton_step(self) -> Floats:
        """d = r + P d, discounted where r > 0 so that the values grow at most a thousandfold."""
        rise = np.maximum(self._residual, 0)
        discount = 1 / (1 + rise * self._subgame.leaving / 1000 / (1 + self.value.max()))
        return self._solve(discount * self._residual, self._moving * discount)

    def _exponential_newton_step(self) -> Floats:
        """z = 1 - exp(-r) + exp(-r) P z for z = 1 - exp(-d). Where r < 0, it is d = r + P d."""
        rise = np.maximum(self._residual, 0)
        gain = -np.expm1(-rise)
        z = self._solve(gain + (self._residual - rise), self._moving * (1 - gain))
        step: Floats = np.minimum(z, 0) - np.log1p(-np.clip(z, 0, 1 - 1e-9))
        self._far_below = step.max() > 12
        return step

    def _proximal_step(self, tolerance: float) -> Iterator[bool]:
        """Solve T(u) + η - u = (u - v) / horizon roughly, and try the opponent's policy for u.

        Each state keeps the higher of the values that the old and the new policy force. Neither
        can pass the solution.
        """
        yield from self._solve_against_opponent(tolerance)
        weight, limits = self._subgame.leaving / self._horizon, (self._floor, self._cap)
        ahead = self.restarted(self.perturbation, limits)
        yield from ahead.back_up(tolerance)
        for _ in range(4):  # Newton steps
            rhs = ahead._residual - weight * (ahead.value - self.value)
            step = np.nan_to_num(ahead._solve(rhs / (1 + weight), ahead._moving / (1 + weight)))
            ahead.value = np.clip(ahead.value + step, *limits)
            yield from ahead.back_up(tolerance)
            yield False
        predicted = np.maximum(ahead.value - self.value, 0).sum()
        yield from ahead._solve_against_opponent(tolerance)
        solved = ahead._held_steps <= _GIVE_UP_AFTER
        higher = np.maximum(self.value, ahead.value) if solved else self.value
        gained, self.value = (higher - self.value).sum(), higher
        growth = 4 if gained > predicted / 2 else 1 / 4  # as for a trust region
        self._horizon = min(max(self._horizon * growth, 10), 1e15)
        yield from self.back_up(tolerance)
        if self.value.sum() > 1.001 * self._highest:
            self._highest, self._slow_steps = self.value.sum(), _PROXIMAL_AFTER

    def _solve_against_opponent(self, tolerance: float) -> Iterator[bool]:
        self.hold_opponent(until=0.0)
        while self.holding:
            yield from self.advance(tolerance)
            yield False

    def _solve(self, rhs: Floats, discount: Floats) -> Floats:
        """Solve x = rhs + discount · P x."""
        chain = Chain(self._model, self._player, self.opponent, discount, rough=True)
        if self._exact:
            return chain.solve(rhs)
        sweeps = self._sweeps // (4 if self._error > 2 else 1)  # the policies will change anyway
        return chain.gauss_seidel(rhs, self.value, sweeps)  # play tends towards lower values
