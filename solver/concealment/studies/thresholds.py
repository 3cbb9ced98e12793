"""Thresholds on the score whose false-positive rate holds for whichever opponent a log met.

That opponent may be unrecorded, change from run to run, or react to what it has seen. So it is
taken to play each reply b with the least chance y(b) that the log supports, and the worst reply
with the rest. With e(s,a) an action's evidence, the highest chance that an average player's run
from s ends with a score of at least k is then

    G(s, k) = Σ_b y(b) Q(b) + (1 - Σ_b y(b)) max_b Q(b)
    Q(b) = Σ_a π_avg(s,a) Σ_q P(s,a,b,q) G(q, k - e(s,a))

By Ville's inequality G(s, k) ≤ min(1, e^-k). The iteration starts there, and rounds evidence up to
a grid of k, so each iterate is an upper bound. A larger game gets a coarser grid.
"""

import bisect
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, betaincinv

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.logs import Log
from feint.solver.concealment.policies.play import Player
from feint.solver.core.arrays import Floats, Ints, kernel

_MARGIN = 6.0  # nats that the grid reaches below 0, and above log(1 / rate)
_POINTS = 2**14  # of the grid, at most
_SWEEP_WORK = 1e7  # multiplications in one sweep
_MOST_WORK = 2e9  # in all the sweeps for one threshold
_MOST_RUNS = 32  # seen together; more are held to Ville's threshold
_TIE = 0.01, 0.1  # nats: limits on half the width of a tie, which is else 16 steps of the grid
_SIGNIFICANCE = 1e-3  # the chance that a reply is rarer than the log is taken to show
_BAND = 0.25  # nats: replies are compared between scores this far apart, at most


class Threshold(NamedTuple):
    """Flag a score above `threshold`, and one within `width` below it with the chance `tie`."""

    threshold: float
    tie: float = 0.0
    width: float = 0.0

    def chances(self, score: Floats) -> Floats:
        tied = score >= self.threshold - self.width
        return np.where(score > self.threshold, 1.0, self.tie * tied)


def step_evidence(game: ConcealmentGame, player: Player, log: Log) -> Floats:
    """What each row of a log adds to its run's score. It is 0 after a learned player's switch."""
    counted = log.action >= 0
    if player.switch is not None:
        entered = np.cumsum(player.switch[log.state])
        counted &= entered == np.append(0, entered)[np.searchsorted(log.run, log.run)]
    return np.where(counted, game.evidence(player.policy)[log.action], 0)


def least_replies(game: ConcealmentGame, player: Player, log: Log) -> Floats:
    """Each reply's chance at the least, by Clopper and Pearson's bound.

    The rate depends on an opponent only through its replies at each state and score so far. If the
    log shows that they vary with the score, every bound is 0.
    """
    model, side, first = game.model, game.model.opponent, np.searchsorted(log.run, log.run)
    evidence = step_evidence(game, player, log)

    def so_far(values: Floats) -> Floats:
        before = np.cumsum(values) - values
        return np.asarray(before - before[first])

    decided = ~np.isfinite(evidence)
    informative = (log.action >= 0) & model.contested[log.action] & (so_far(decided * 1.0) == 0)
    informative &= log.state[first] == model.initial
    score = so_far(np.where(decided, 0, evidence))[informative]
    width = np.clip(score.std() / 4 if len(score) else 0, 1e-6, _BAND)
    band = np.clip(np.round(score / width), -64, 64)
    state, reply = log.state[informative], log.reply[informative]
    trials = np.bincount(state, minlength=len(model.states))[side.state]
    hits = np.bincount(reply[reply >= 0], minlength=len(side.state))
    least = np.where(hits > 0, betaincinv(np.maximum(hits, 1), trials - hits + 1, _SIGNIFICANCE), 0)
    for rows in (band == level for level in np.unique(band)):
        trials = np.bincount(state[rows], minlength=len(model.states))[side.state]
        hits = np.bincount(reply[rows & (reply >= 0)], minlength=len(side.state))
        if (bdtr(hits, trials, least) < _SIGNIFICANCE).any():
            return np.zeros(len(least))
    return least


def log_rules(
    game: ConcealmentGame, player: Player, log: Log, rate: float, runs: Iterable[int]
) -> dict[int, Threshold]:
    """For each number of finished runs, a rule that flags at most this rate of average players.

    The rate for one run also covers runs that are cut off at any step, and are then flagged
    from a score of log(1 / rate). A log does not tell how one player's runs are linked, so the rate
    for several holds against every opponent.
    """
    model, rules = game.model, dict.fromkeys(runs, Threshold(-math.log(rate)))
    work = int(np.diff(model.draws.indptr)[model.cell_draw].sum()) + len(model.states)
    if (points := min(int(_SWEEP_WORK / work), _POINTS)) < 64:
        return rules
    tails = _Tails(game, player, rate, points, work)
    most, tail = max((n for n in rules if 1 < n <= _MOST_RUNS), default=0), tails.none
    for count in range(1, most + 1):
        tail = tails.before(tail, np.zeros(len(model.opponent.state)), 0, _MOST_WORK / most)
        if count in rules:
            rules[count] = tails.rule(tail)
    if 1 in rules:
        rules[1] = tails.rule_with_cuts(least_replies(game, player, log))
    return rules


class _Tails:
    """G(initial, ·) on a grid of scores that has log(1 / rate) at the position `ville`."""

    def __init__(
        self, game: ConcealmentGame, player: Player, rate: float, points: int, work: int
    ) -> None:
        model, top = game.model, -math.log(rate)
        self.game, self.rate, self.work = game, rate, work * points
        self.step = (top + 2 * _MARGIN) / points
        self.ville = int((top + _MARGIN) / self.step)
        self.score = top + self.step * (np.arange(points) - self.ville)
        self.none = (self.score <= 0) * 1.0  # the tail of no runs
        evidence = game.evidence(player.policy)
        self.chance = np.where(np.isfinite(evidence), game.average, 0)  # -inf is never flagged
        self.shift = np.ceil(np.where(self.chance > 0, evidence, 0) / self.step).astype(np.int64)
        self.stops = model.over if player.switch is None else model.over | player.switch
        order = np.argsort(game.regions.depth, kind="stable")
        self.order = order[~self.stops[order]]

    def before(self, rest: Floats, least: Floats, low: int, effort: float) -> Floats:
        """The tail of one run followed by others whose tail is `rest`.

        A run counts at once when the score that it still needs falls below the position `low`.
        """
        model = self.game.model
        tail = np.where(self.stops[:, None], rest, np.exp(-np.maximum(self.score, 0)))
        tail[:, :low] = 1
        draws = model.draws.indptr, model.draws.indices, model.draws.data
        for _ in range(min(int(effort / self.work), 10_000)):
            fall = _sweep(
                self.order, *model.layout, *draws, self.chance, self.shift, least, low, tail
            )
            if fall < 1e-5 * self.rate:
                break
        return np.asarray(tail[model.initial])

    def rule(self, tail: Floats) -> Threshold:
        """Randomise over a band where the tail passes the rate: rounding spreads a tie over it."""
        half = int(np.clip(16 * self.step, *_TIE) / self.step)
        passed = int(np.sum(tail > self.rate))
        high = min(passed + half, self.ville)
        low = max(min(passed, high) - 1 - half, 0)
        tie = (self.rate - tail[high]) / max(tail[low] - tail[high], 1e-300)
        threshold, width = float(self.score[high]), (high - low) * self.step
        return Threshold(threshold, float(np.clip(tie, 0, 1)), width)

    def rule_with_cuts(self, least: Floats) -> Threshold:
        """The lowest threshold that holds if a run also counts on ever reaching log(1 / rate)."""
        found = {}

        def holds(low: int) -> bool:
            found[low] = rule = self.rule(self.before(self.none, least, low, _MOST_WORK / 8))
            return bool(rule.threshold - self.score[low] + self.step <= self.score[self.ville])

        lows = range(0, int(self.none.sum()), max(len(self.score) // 256, 1))
        first = bisect.bisect_left(lows, True, key=holds)
        return found[lows[first]] if first < len(lows) else Threshold(-math.log(self.rate))


@kernel
def _sweep(
    states: Ints,
    action_start: Ints,
    reply_start: Ints,
    reply_cells: Ints,
    cell_draw: Ints,
    draw_start: Ints,
    to: Ints,
    p: Floats,
    chance: Floats,  # [action]
    shift: Ints,  # [action], its evidence in steps of the grid
    least: Floats,  # [reply]
    low: int,
    tail: Floats,  # [state, score], lowered in place from `low` on
) -> float:
    """One Gauss-Seidel sweep of the equation for G. Returns the largest fall."""
    points, fall = tail.shape[1], 0.0
    worst, usual, total = np.empty(points), np.empty(points), np.empty(points)
    for state in states:
        worst[:], usual[:], free = 0, 0, 1.0
        for reply in range(reply_start[state], reply_start[state + 1]):
            total[:] = 0
            for action in range(action_start[state], action_start[state + 1]):
                if chance[action] == 0:
                    continue
                draw = cell_draw[reply_cells[reply] + action - action_start[state]]
                move = shift[action]
                first, last = min(max(move, 0), points), max(min(points + move, points), 0)
                for entry in range(draw_start[draw], draw_start[draw + 1]):
                    weight, ahead = chance[action] * p[entry], tail[to[entry]]
                    total[:first] += weight  # below the grid, G is at most 1
                    into, source = total[first:last], ahead[max(first - move, 0) :]
                    for k in range(len(into)):
                        into[k] += weight * source[k]
                    total[last:] += weight * ahead[-1]
            for k in range(points):
                worst[k] = max(worst[k], total[k])
                usual[k] += least[reply] * total[k]
            free -= least[reply]
        for k in range(low, points):
            bound = min(tail[state, k], usual[k] + free * worst[k])
            fall, tail[state, k] = max(fall, tail[state, k] - bound), bound
    return fall
