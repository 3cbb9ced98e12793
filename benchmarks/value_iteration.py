"""Value iteration in NumPy: the baseline for concealment games.

It is told the value, stops as soon as it is within the gap, and proves nothing.
"""

import time

import numpy as np

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.core.arrays import Floats, Ints


class _Block:
    """The states with one number of actions and of replies, as arrays with the state last."""

    def __init__(self, game: ConcealmentGame, states: Ints) -> None:
        model, self.states = game.model, states
        action = model.player.start[states] + np.arange(model.player.sizes[states[0]])[:, None]
        reply = model.opponent.start[states] + np.arange(model.opponent.sizes[states[0]])[:, None]
        self.draw = model.cell_draw[model.cell(action[None], reply[:, None])].astype(np.intp)
        self.log_weight = np.where(game.regions.safe[action], np.log(game.average[action]), -np.inf)
        self.mix = np.zeros(reply.shape)
        self.mix[0] = 1

    def backup(self, expected: Floats, tolerance: float) -> Floats:
        """Each state's value. The opponent's mix is warm-started, and moved only where it lags."""
        q = expected.take(self.draw)
        if len(q) == 1:
            return _soft_minimum(self.log_weight - q[0])[0]
        value, x = _soft_minimum(self.log_weight - np.einsum("bs,bas->as", self.mix, q))
        behind = np.arange(len(value))
        for _ in range(4):
            mix = self.mix[:, behind] if len(behind) < len(value) else self.mix
            gain = np.einsum("as,bas->bs", x, q)
            lags = np.flatnonzero(gain.max(0) - np.einsum("bs,bs->s", mix, gain) > tolerance)
            if not len(lags):
                break
            behind = behind[lags]
            q, x, gain, mix = q[..., lags], x[:, lags], gain[:, lags], mix[:, lags]
            best, worst = gain.argmax(0), np.where(mix > 0, gain, np.inf).argmin(0)
            column = np.arange(len(behind))
            along = (q[best, :, column] - q[worst, :, column]).T
            slope = (x * along).sum(0)
            curve = (x * (along - slope) ** 2).sum(0)
            step = np.minimum(slope / (curve + 1e-300), mix[worst, column])
            mix[best, column] += step
            mix[worst, column] -= step
            self.mix[:, behind] = mix
            exponent = self.log_weight[:, behind] - np.einsum("bs,bas->as", mix, q)
            value[behind], x = _soft_minimum(exponent)
        return value


def _soft_minimum(exponent: Floats) -> tuple[Floats, Floats]:
    peak = exponent.max(0)
    x = np.exp(exponent - peak, out=exponent)
    total = x.sum(0)
    x /= total
    return -peak - np.log(total), x


def value_iteration(game: ConcealmentGame, target: float, gap: float) -> float:
    """The seconds that it takes to get within a relative `gap` of the value."""
    model = game.model
    shape = model.player.sizes * (model.opponent.sizes.max() + 1) + model.opponent.sizes
    blocks = [_Block(game, np.flatnonzero(shape == key)) for key in np.unique(shape[~model.over])]
    value, began = np.zeros(len(shape)), time.perf_counter()
    while (error := abs(value[model.initial] - target)) > gap * target:
        expected = model.draws @ value
        for block in blocks:
            value[block.states] = block.backup(expected, 1e-3 * min(error, 1))
    return time.perf_counter() - began
