"""Solving v = T(v) + toll, where T(v)(s) = max_y -log Σ_a π_avg(s,a) exp(-Σ_b y_b E[v(next)]).

A small toll on every step leaves room for error: with a negative one an approximate solution has
T(v) ≥ v, and with a positive one T(v) ≤ v, and those prove bounds.

Newton's method on v overshoots, and the opponent's next policy locks the overshoot in. So the usual
step is Newton's on exp(-v), which by Jensen's inequality never passes the solution, however roughly
its linear system is solved. Where that is too timid, the opponent's policy is held and the player's
own problem is settled by Newton's method on v, as in Hoffman and Karp's algorithm.

Both can creep, a few nats at a time, where the opponent deters an action by a rare reply: its
greedy policy is only just enough for the present values. Then it leaps: it takes the policy that
is greedy for values far ahead, settles what that forces, and keeps each state's higher value.
"""

import math
from collections.abc import Iterator

import numpy as np

from feint.solver.concealment.linear.chains import Chain
from feint.solver.concealment.linear.elimination import SMALL
from feint.solver.concealment.newton.backup import backup
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.core.arrays import Floats

_PATIENCE = 6  # steps in which the residual should halve
_CREEPING = 12  # steps without that, after which it leaps
_GIVE_UP = 60
_LARGEST = 1e305
_THIN = 10  # states for each step of depth


class Ascent:
    """Values, and the policies that are greedy for them. Call `look` once, then `advance`."""

    def __init__(
        self,
        subgame: UndecidedSubgame,
        value: Floats,
        opponent: Floats,
        toll: float,
        limits: tuple[Floats, Floats] | None = None,  # a floor and a ceiling on the values
    ) -> None:
        game, model = subgame.game, subgame.game.model
        most = _LARGEST if game.alpha is None else game.alpha
        self._floor, self._cap = (np.minimum(limit, most) for limit in limits or (0.0, most))
        self.value, self.opponent = np.clip(value, self._floor, self._cap), opponent.copy()
        self.toll = toll
        self._subgame, self._model, self._states = subgame, model, np.flatnonzero(subgame.open)
        self._player = np.where(subgame.open[model.player.state], 0.0, game.average)
        self._choosing = model.player.total(subgame.allowed) > 1
        self._change = np.zeros(len(value))  # T(value) - value
        self._sweeps = int(
            np.clip(3 * subgame.depth.max(), 100, 1000)
        )  # for news to cross the game
        # Whether linear systems are solved by elimination, which is cheap in a small or thin game.
        self.exact = bool(len(value) <= max(SMALL, _THIN * subgame.depth.max()))
        self._record, self._idle = math.inf, 0  # the residual when it last halved, and steps since
        self._timid = False
        self._settle_to: float | None = None
        self._held = 0  # steps since the opponent's policy was last free
        self._horizon = 1000.0  # how many steps of play a leap looks ahead
        self._highest = 0.0  # the sum of the values when a leap last raised it notably

    @property
    def settling(self) -> bool:
        return self._settle_to is not None

    @property
    def player(self) -> Floats:
        """The greedy policy, and the average one where the value is at its ceiling."""
        capped = (self.value >= self._cap)[self._model.player.state]
        return np.where(capped, self._subgame.game.average, self._player)

    def again(self, toll: float, limits: tuple[Floats, Floats] | None = None) -> "Ascent":
        """A new ascent from here, with another toll."""
        ascent = Ascent(self._subgame, self.value, self.opponent, toll, limits)
        ascent.exact, ascent._horizon = self.exact, self._horizon
        return ascent

    def settle(self, error: float) -> None:
        """Hold the opponent's policy until the largest residual is this small."""
        self._settle_to, self._timid, self._held = error, False, 0

    def look(self, tolerance: float) -> Iterator[bool]:
        """Update both policies and the residual. A reply within `tolerance` of the best will do.

        It yields False between pieces of a long backup, where the run can be stopped.
        """
        model, subgame, value = self._model, self._subgame, self.value
        rules = self._states, *model.layout, subgame.log_weight, model.expected(value), value
        wanted = math.inf if self.settling or subgame.opponent is not None else tolerance
        results, at = (self._player, self.opponent, self._change), (0, 0)
        while (at := backup(*rules, wanted, subgame.widest, *results, *at))[0] < len(self._states):
            yield False
        # Each state's toll also covers the rounding of its own backup.
        noise = 16 * model.rounding * (subgame.leaving * value + self._choosing)
        self._tolls = abs(self.toll) + noise
        self._wanted = np.where(subgame.open, self._change + np.sign(self.toll) * self._tolls, 0)
        down, up = self._floor - value, self._cap - value
        self._residual = np.clip(self._wanted, down, up)
        self._moving = subgame.open & (self._wanted < up)
        self._moving &= (self._wanted > down) | (self.settling & (down < 0))
        self._error = float(abs(self._residual).max())
        if self._settle_to is None:
            self._idle += 1
            if self._error < self._record / 2:
                self._record, self._idle = self._error, 0
            return
        self._held += 1
        self.exact |= self._held > 4 * _PATIENCE
        if self._error <= self._settle_to or self._within(-0.5, 0.5) or self._held > _GIVE_UP:
            self._settle_to = None
            yield from self.look(tolerance)

    @property
    def given_up(self) -> bool:
        return self._idle > _GIVE_UP

    def done(self, low: float, high: float) -> bool:
        """Whether the residuals are between these multiples of the toll, or no longer shrink."""
        return self.given_up or (not self.settling and self._within(low, high))

    def _within(self, low: float, high: float) -> bool:
        near = (low * self._tolls <= self._wanted) & (self._wanted <= high * self._tolls)
        return bool((near | (self._residual == 0)).all())

    def advance(self, tolerance: float) -> Iterator[bool]:
        """Improve the values, and look again. It yields where the run can be stopped."""
        if self._idle > _CREEPING and not self.settling and self._subgame.opponent is None:
            yield from self._leap(tolerance)
        self._move()
        yield from self.look(tolerance)

    def _leap(self, tolerance: float) -> Iterator[bool]:
        """Both sides of the maximum are values that some policy forces, so neither overshoots."""
        yield from self._settle_fully(tolerance)
        leak, limits = self._subgame.leaving / self._horizon, (self._floor, self._cap)
        ahead = self.again(self.toll, limits)
        yield from ahead.look(tolerance)
        for _ in range(4):  # Newton's method on T(u) - u = leak · (u - value)
            rhs = ahead._residual - leak * (ahead.value - self.value)
            step = np.nan_to_num(ahead._sum(rhs / (1 + leak), ahead._moving / (1 + leak)))
            ahead.value = np.clip(ahead.value + step, *limits)
            yield from ahead.look(tolerance)
            yield False
        hoped = np.maximum(ahead.value - self.value, 0).sum()
        yield from ahead._settle_fully(tolerance)
        higher = np.maximum(self.value, ahead.value) if ahead._held <= _GIVE_UP else self.value
        gained, self.value = (higher - self.value).sum(), higher
        self._horizon = min(max(self._horizon * (4 if gained > hoped / 2 else 1 / 4), 10), 1e15)
        yield from self.look(tolerance)
        if self.value.sum() > 1.001 * self._highest:
            self._highest, self._idle = self.value.sum(), _CREEPING

    def _settle_fully(self, tolerance: float) -> Iterator[bool]:
        self.settle(0.0)
        while self.settling:
            yield from self.advance(tolerance)
            yield False

    def _move(self) -> None:
        self.exact |= self._idle > _PATIENCE
        if not self.settling and (self._timid or self._idle % _PATIENCE == _PATIENCE - 1):
            self.settle(self._error / 100)
        residual, rise = self._residual, np.maximum(self._residual, 0)
        if self.settling:
            # The chain leaks where values rise, so that they grow at most a thousandfold.
            carry = 1 / (1 + rise * self._subgame.leaving / 1000 / (1 + self.value.max()))
            step = self._sum(carry * residual, self._moving * carry)
        else:  # the unknown is 1 - exp(-step), where the step is upwards
            gain = -np.expm1(-rise)
            share = self._sum(gain + (residual - rise), self._moving * (1 - gain))
            step = np.minimum(share, 0) - np.log1p(-np.clip(share, 0, 1 - 1e-9))
            self._timid = step.max() > 12
        step = np.where(
            self._moving, np.clip(np.nan_to_num(step), -_LARGEST, _LARGEST), self._wanted
        )
        self.value = np.clip(self.value + step, self._floor, self._cap)

    def _sum(self, rhs: Floats, carry: Floats) -> Floats:
        """Solve x = rhs + carry · E[x(next)] under the current policies."""
        chain = Chain(self._model, self._player, self.opponent, carry, step=True)
        if self.exact:
            return chain.exactly(rhs)
        sweeps = self._sweeps // (4 if self._error > 2 else 1)  # the policies will change anyway
        return chain.roughly(rhs, self.value, sweeps)  # play runs downhill
