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

from feint.solver.arrays import Flags, Floats
from feint.solver.concealment import kernels
from feint.solver.concealment.arena import Arena
from feint.solver.concealment.chains import SMALL, Chain, draw_chances

_PATIENCE = 6  # steps in which the residual should halve
_GIVE_UP = 60
_LARGEST = 1e305


class Ascent:
    """Values, and the policies that are greedy for them. Call `look`, then `move`, in turn."""

    def __init__(
        self,
        arena: Arena,
        value: Floats,
        opponent: Floats,
        limits: tuple[Floats, Floats] | None = None,
    ) -> None:
        most = _LARGEST if arena.game.alpha is None else arena.game.alpha
        self._floor, self._cap = (np.minimum(limit, most) for limit in limits or (0.0, most))
        self.value = np.clip(value, self._floor, self._cap)
        self.arena, self.opponent = arena, opponent.copy()
        self.toll = self.error = 0.0  # `error` is the largest residual
        self.idle = 0  # steps since the residual last halved
        self.settle_to: float | None = None  # while set, the opponent's policy is held
        self._change = np.zeros(len(value))  # T(value) - value
        self._model, self._states = arena.game.model, np.flatnonzero(arena.open)
        self._player = np.where(arena.open[self._model.player.state], 0.0, arena.game.average)
        self._record, self._exact, self._timid = math.inf, len(value) <= SMALL, False
        self._sweeps = max(100, 3 * int(arena.depth.max()))  # for news to cross the game
        self._held = 0  # steps since the opponent's policy was last free
        self._choosing = self._model.player.total(arena.allowed) > 1

    def look(self, tolerance: float) -> None:
        """Update both policies and the residual. A reply within `tolerance` of the best will do."""
        model, arena, value = self._model, self.arena, self.value
        held = self.settle_to is not None or arena.opponent is not None
        self._expected = model.expected(value)
        kernels.backup(
            self._states,
            *model.layout,
            arena.log_weight,
            self._expected,
            value,
            math.inf if held else tolerance,
            model.widest,
            self._player,
            self.opponent,
            self._change,
        )
        self._room = abs(self.toll) + 16 * model.rounding * (arena.leaving * value + self._choosing)
        wanted = np.where(arena.open, self._change + math.copysign(1, self.toll) * self._room, 0)
        self.residual = np.clip(wanted, self._floor - value, self._cap - value)
        self._capped: Flags = self.residual >= self._cap - value
        self._moving = arena.open & ~self._capped & (wanted > self._floor - value)
        self.error = float(abs(self.residual).max())
        if self.settle_to is None:
            self.idle += 1
            if self.error < self._record / 2:
                self._record, self.idle = self.error, 0
            return
        self._held += 1
        self._exact |= self._held > 4 * _PATIENCE
        if self.error <= self.settle_to or self.within(-0.5, 0.5) or self._held > 8 * _PATIENCE:
            self.settle_to = None
            self.look(tolerance)

    def done(self, low: float, high: float) -> bool:
        """Whether the residuals are `within` these limits, or no longer shrink."""
        return self.idle > _GIVE_UP or (self.settle_to is None and self.within(low, high))

    def within(self, low: float, high: float) -> bool:
        """Whether every residual is between these multiples of its state's toll."""
        return bool(
            ((low * self._room <= self.residual) & (self.residual <= high * self._room)).all()
        )

    @property
    def player(self) -> Floats:
        """The greedy policy, and the average one where the value is capped or level."""
        return np.where(
            self._capped[self._model.player.state], self.arena.game.average, self._player
        )

    def settle(self, error: float) -> None:
        """Hold the opponent's policy until the residual is this small."""
        self.settle_to, self._timid, self._held = error, False, 0

    def move(self) -> None:
        """Improve the values."""
        stalled = self.idle > 0 and self.idle % _PATIENCE == 0
        self._exact |= self.idle > _PATIENCE
        if self.settle_to is None and (stalled or self._timid):
            self.settle(self.error / 100)
        if self.settle_to is not None:
            step = self._sum(self.residual, self._moving * 1.0)
        else:  # the unknown is 1 - exp(-step), where the step is upwards
            gain = -np.expm1(-np.maximum(self.residual, 0))
            rhs = gain + np.minimum(self.residual, 0)
            share = self._sum(rhs, self._moving * (1 - gain))
            step = np.minimum(share, 0) - np.log1p(-np.clip(share, 0, 1 - 1e-9))
            self._timid = step.max() > 12
        step = np.clip(np.nan_to_num(step), -_LARGEST, _LARGEST)
        self.value = np.clip(self.value + step, self._floor, self._cap)

    def _sum(self, rhs: Floats, carry: Floats) -> Floats:
        """Solve x = rhs + carry · E[x(next)] under the current policies."""
        draws = self._model.draws
        chances = draw_chances(self._model, self._player, self.opponent, carry)

        def solve(chain: Chain, rhs: Floats, height: Floats) -> Floats:
            if self._exact:
                return chain.exactly(rhs)
            return chain.roughly(rhs, np.argsort(height), self._sweeps)  # play runs downhill

        with np.errstate(over="ignore", invalid="ignore"):
            if not self._model.shares_draws:
                return solve(Chain(chances @ draws, 1 - carry, 1e-15), rhs, self.value)
            chain = Chain(draws @ chances, draws @ (1 - carry), 1e-15)
            height = self._expected[:, 0] + self._expected[:, 1]
            return np.asarray(rhs + chances @ solve(chain, draws @ rhs, height))
