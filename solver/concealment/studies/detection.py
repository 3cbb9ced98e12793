"""The likelihood-ratio test between a modelled attacker and average players.

A run's score is Σ log(π(s,a) / π_avg(s,a)): the opponent's choices and chance cancel out. A score l
is e^l times likelier from the attacker. So the attacker's sampled runs also give the average
players' distribution above 0, however rare it is there, and theirs give the attacker's below 0.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import fft

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.logs import Log
from feint.solver.concealment.policies.play import Play, Player
from feint.solver.concealment.studies.scoring import BATCHES, Weighted, score_batches
from feint.solver.concealment.studies.thresholds import Threshold, step_evidence
from feint.solver.core.arrays import Floats
from feint.solver.core.units import finite

MOST_RUNS = 2**16  # that the test is worked out for
_TIE = 1e-4  # nats; one run's scores are rounded to this
_BINS = 2**15  # over the range of a sum of scores
_T_QUANTILE = 2.262  # Student's, at 97.5% for the batches


@dataclass(frozen=True, eq=False)
class Scores:
    """The finite scores, highest first, with their chances from either kind of player.

    The rest of the attacker's chance is at +inf, and the rest of the average player's at -inf.
    """

    score: Floats
    attacker: Floats
    average: Floats

    @classmethod
    def of_samples(cls, attackers: Weighted, honest: Weighted) -> "Scores":
        (high, attacker), (low, average) = attackers, honest
        above, below = (high >= 0) & (high < np.inf), (low < 0) & (low > -np.inf)
        attacker_below, average_below = attacker[high < 0].sum(), average[low < 0].sum()
        high, attacker_high, low, few = high[above], attacker[above], low[below], average[below]
        # Each player's chance below 0 is what its chance above leaves.
        average_high = attacker_high * np.exp(-high)
        average_low = few * max(1 - average_high.sum(), 0) / (average_below or 1)
        attacker_low = few * np.exp(low)
        attacker_low *= attacker_below / (attacker_low.sum() or 1)
        parts = (low, high), (attacker_low, attacker_high), (average_low, average_high)
        return cls(*(np.concatenate(part)[::-1] for part in parts))

    def __add__(self, other: "Scores") -> "Scores":
        """The scores of two independent sets of runs together."""
        if not (len(self.score) and len(other.score)):
            return self if not len(self.score) else other
        width = max((np.ptp(self.score) + np.ptp(other.score)) / _BINS, _TIE)
        bins = [
            np.round((side.score[0] - side.score) / width).astype(int) for side in (self, other)
        ]
        length = int(bins[0][-1] + bins[1][-1]) + 1
        padded = fft.next_fast_len(length, real=True)

        def convolve(*chances: Floats) -> Floats:
            first, second = (
                fft.rfft(np.bincount(b, c), padded) for b, c in zip(bins, chances, strict=True)
            )
            return np.maximum(fft.irfft(first * second, padded)[:length], 0)  # type: ignore[no-any-return]

        attacker = convolve(self.attacker, other.attacker)
        average = convolve(self.average, other.average)
        kept = np.flatnonzero((attacker > 1e-15) | (average > 1e-15))
        score = self.score[0] + other.score[0] - width * kept
        # Far above 0, rounding hides the average player's chance, and the score gives it.
        rare = attacker[kept] * np.exp(-np.maximum(score, 0))
        average = np.where(average[kept] < 1e-14, np.minimum(rare, 1e-14), average[kept])
        return Scores(score, attacker[kept], average)

    def times(self, runs: int) -> "Scores":
        """The scores of this many runs together."""
        if runs == 1:
            return self
        half = self.times(runs // 2)
        return half + half + self if runs % 2 else half + half

    @cached_property
    def roc(self) -> tuple[Floats, Floats, Floats]:
        """Thresholds from +inf down, and the chance of a score at least that high: the false
        positive rate, then the detection rate."""
        false = np.cumsum(np.append(0, self.average))
        true = 1 - np.append(np.cumsum(self.attacker[::-1])[::-1], 0)
        rates = (np.append(np.clip(rate, 0, 1), 1) for rate in (false, true))
        return np.concatenate([[np.inf], self.score, [-np.inf]]), next(rates), next(rates)

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.roc[2], self.roc[1]))

    def best_test(self, false_positive_rate: float) -> tuple[Threshold, float, float]:
        """The most powerful rule with this rate, by the Neyman-Pearson lemma, and its two rates.

        Its false-positive rate is lower if that already detects every attacker.
        """
        threshold, false, true = self.roc
        at = int(np.searchsorted(false, false_positive_rate, side="right"))
        if threshold[at] == -np.inf:
            return Threshold(-math.inf), 1.0, float(false[at - 1])
        tie = (false_positive_rate - false[at - 1]) / (false[at] - false[at - 1])
        detected = true[at - 1] + tie * (true[at] - true[at - 1])
        return Threshold(float(threshold[at]), float(tie)), float(detected), false_positive_rate

    def rates(self, rule: Threshold) -> tuple[float, float]:
        """The detection rate of a given rule, and its false-positive rate."""
        flagged = rule.chances(self.score)
        missed = self.attacker @ (1 - flagged)
        return float(max(1 - missed, 0)), float(self.average @ flagged)

    def runs_needed(self, false_positive_rate: float, detection_rate: float) -> int | None:
        """The fewest runs that reach both rates; None if over MOST_RUNS."""

        def enough(scores: Scores) -> bool:
            _, detected, _ = scores.best_test(false_positive_rate)
            return detected >= detection_rate

        powers = [self]
        while not enough(powers[-1]):
            if 2 ** len(powers) > MOST_RUNS:
                return None
            powers.append(powers[-1] + powers[-1])
        if len(powers) == 1:
            return 1
        runs, short = 2 ** (len(powers) - 2), powers[-2]  # the most runs that fall short
        for power in reversed(range(len(powers) - 2)):
            if not enough(longer := short + powers[power]):
                runs, short = runs + 2**power, longer
        return int(runs + 1)


def _rounded(*parts: Weighted) -> Weighted:
    """The distinct scores of these samples together, rounded, and chances that sum to 1."""
    score, chance = map(np.concatenate, zip(*parts, strict=True))
    score, same = np.unique(np.round(score / _TIE) * _TIE, return_inverse=True)
    chance = np.bincount(same, chance)
    return Weighted(score, chance / chance.sum())


def affordable_samples(*plays: Play) -> float:
    """How many runs of each play take a few seconds."""
    return min(5e7 / (1 + sum(play.steps for play in plays)), 2e6)


class SampledScores:
    """The scores of runs of an attacker, and of average players, against one opponent."""

    def __init__(self, attacker: Play, honest: Play, samples: int, seed: int) -> None:
        rng, evidence = np.random.default_rng(seed), attacker.game.evidence(attacker.player)
        self._drawn = [
            [_rounded(batch) for batch in score_batches(play, evidence, samples, rng)]
            for play in (attacker, honest)
        ]
        self.one_run = Scores.of_samples(*(_rounded(*batches) for batches in self._drawn))

    def test(
        self, runs: int, rate: float, rule: Threshold | None
    ) -> tuple[dict[str, Any], pa.Table]:
        """The figures of a rule, or else of the best test at this rate, and the ROC curve."""
        scores = self.one_run.times(runs)
        rule, detected, false = (rule, *scores.rates(rule)) if rule else scores.best_test(rate)
        figures = {
            "runs": runs,
            "auc": scores.auc,
            "auc_ci95": self._auc_interval(runs),
            "threshold": finite(rule.threshold),
            "tie_probability": rule.tie,
            "tie_width": rule.width,
            "detection_rate": detected,
            "false_positive_rate": false,
        }
        names = "runs", "threshold", "false_positive_rate", "detection_rate"
        return figures, pa.table([np.full(len(scores.roc[0]), runs), *scores.roc], names=names)

    def _auc_interval(self, runs: int) -> float:
        aucs = [Scores.of_samples(*pair).times(runs).auc for pair in zip(*self._drawn, strict=True)]
        return round(float(_T_QUANTILE * np.std(aucs, ddof=1) / math.sqrt(BATCHES)), 12)


def score_log(
    game: ConcealmentGame, player: Player, log: Log, rule: Threshold, false_positive_rate: float
) -> pa.Table:
    """Each run's score, and whether it is flagged: by the rule, if it is finished.

    By Ville's inequality, an average player's score ever reaches l with a chance of at most e^-l,
    against any opponent. That gives a p-value, and the threshold for unfinished runs.
    """
    acted, evidence = log.action >= 0, step_evidence(game, player, log)
    impermissible = np.bincount(log.run, acted & ~game.permissible[log.action]) > 0
    score = np.where(
        impermissible, np.inf, np.bincount(log.run, np.where(evidence < np.inf, evidence, 0))
    )
    chance = np.where(log.finished, rule.chances(score), score >= -math.log(false_positive_rate))
    columns = {
        "run": pa.array(log.names, pa.string()),
        "steps": np.bincount(log.run, acted).astype(np.int64),
        "finished": log.finished,
        "score": score,
        "p_value": np.exp(-np.maximum(score, 0)),
    }
    return pa.table(columns | {"flagged": chance == 1, "flag_probability": chance})
