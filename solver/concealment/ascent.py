"""Solving v = T(v) + toll, where T(v)(s) = max_y -log Σ_a π_avg(s,a) exp(-Σ_b y_b E[v(next)]).

A small toll on every step leaves room for error: with a negative one an approximate solution has
T(v) ≥ v, and with a positive one T(v) ≤ v, and those prove bounds.

Newton's method on v overshoots, and the opponent's next policy locks the overshoot in. So the usual
step is Newton's on exp(-v), which by Jensen's inequality never passes the solution, however roughly
its linear system is solved. Where that is too timid, the opponent's policy is held and the player's
own problem is settled by Newton's method on v, as in Hoffman and Karp's algorithm.
"""

import math

import numpy as np

from feint.solver.arrays import Floats
from feint.solver.concealment.arena import Arena
from feint.solver.concealment.backup import backup
from feint.solver.concealment.chains import Chain
from feint.solver.concealment.elimination import SMALL

_PATIENCE = 6  # steps in which the residual should halve
_GIVE_UP = 60
_LARGEST = 1e305
_THIN = 10  # states for each step of depth


class Ascent:
    """Values, and the policies that are greedy for them. Call `look`, then `move`, in turn."""

    def __init__(
        self,
        arena: Arena,
        value: Floats,
        opponent: Floats,
        toll: float,
        limits: tuple[Floats, Floats] | None = None,  # a floor and a ceiling on the values
    ) -> None:
        game, model = arena.game, arena.game.model
        most = _LARGEST if game.alpha is None else game.alpha
        self._floor, self._cap = (np.minimum(limit, most) for limit in limits or (0.0, most))
        self.value, self.opponent = np.clip(value, self._floor, self._cap), opponent.copy()
        self.toll = toll
        self._arena, self._model, self._states = arena, model, np.flatnonzero(arena.open)
        self._player = np.where(arena.open[model.player.state], 0.0, game.average)
        self._choosing = model.player.total(arena.allowed) > 1
        self._change = np.zeros(len(value))  # T(value) - value
        self._sweeps = int(np.clip(3 * arena.depth.max(), 100, 1000))  # for news to cross the game
        # Whether linear systems are solved by elimination, which is cheap in a small or thin game.
        self.exact = bool(len(value) <= max(SMALL, _THIN * arena.depth.max()))
        self._record, self._idle = math.inf, 0  # the residual when it last halved, and steps since
        self._timid = False
        self._settle_to: float | None = None
        self._held = 0  # steps since the opponent's policy was last free

    @property
    def settling(self) -> bool:
        return self._settle_to is not None

    @property
    def player(self) -> Floats:
        """The greedy policy, and the average one where the value is at its ceiling."""
        capped = (self.value >= self._cap)[self._model.player.state]
        return np.where(capped, self._arena.game.average, self._player)

    def again(self, toll: float, limits: tuple[Floats, Floats] | None = None) -> "Ascent":
        """A new ascent from here, with another toll."""
        ascent = Ascent(self._arena, self.value, self.opponent, toll, limits)
        ascent.exact = self.exact
        return ascent

    def settle(self, error: float) -> None:
        """Hold the opponent's policy until the largest residual is this small."""
        self._settle_to, self._timid, self._held = error, False, 0

    def look(self, tolerance: float) -> None:
        """Update both policies and the residual. A reply within `tolerance` of the best will do."""
        model, arena, value = self._model, self._arena, self.value
        backup(
            self._states,
            *model.layout,
            arena.log_weight,
            model.expected(value),
            value,
            math.inf if self.settling or arena.opponent is not None else tolerance,
            model.widest,
            self._player,
            self.opponent,
            self._change,
        )
        # Each state's toll also covers the rounding of its own backup.
        noise = 16 * model.rounding * (arena.leaving * value + self._choosing)
        self._tolls = abs(self.toll) + noise
        self._wanted = np.where(arena.open, self._change + np.sign(self.toll) * self._tolls, 0)
        down, up = self._floor - value, self._cap - value
        self._residual = np.clip(self._wanted, down, up)
        self._moving = arena.open & (self._wanted < up)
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
            self.look(tolerance)

    def done(self, low: float, high: float) -> bool:
        """Whether the residuals are between these multiples of the toll, or no longer shrink."""
        return self._idle > _GIVE_UP or (not self.settling and self._within(low, high))

    def _within(self, low: float, high: float) -> bool:
        near = (low * self._tolls <= self._wanted) & (self._wanted <= high * self._tolls)
        return bool((near | (self._residual == 0)).all())

    def move(self) -> None:
        """Improve the values."""
        self.exact |= self._idle > _PATIENCE
        if not self.settling and (self._timid or self._idle % _PATIENCE == _PATIENCE - 1):
            self.settle(self._error / 100)
        residual, rise = self._residual, np.maximum(self._residual, 0)
        if self.settling:
            # The chain leaks where values rise, so that they grow at most a thousandfold.
            carry = 1 / (1 + rise * self._arena.leaving / 1000 / (1 + self.value.max()))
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
