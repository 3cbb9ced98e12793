"""Algorithm 1: a policy learned from watching average players, and what is guaranteed of it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.logs import Log
from feint.solver.concealment.linear.chains import draw_chances
from feint.solver.concealment.policies.play import Play, Player
from feint.solver.concealment.studies.responses import best_player, best_safe_player
from feint.solver.core.arrays import Flags, Floats, Ints, offsets

LEARNED = "learned_policy"
MOST_STEPS = 100_000  # the largest L


def count_replies(game: ConcealmentGame, log: Log, kept: int) -> tuple[Ints, Ints]:
    """The samples at each state, and each reply's count among the first `kept` of them."""
    model, told = game.model, log.reply >= 0
    log.rows.refuse(
        ~told & (log.action >= 0) & model.contested[log.action],
        "'opponent' is missing where it affects the outcome, which would bias the estimate; add it"
        + ", or say which column it is with `columns`" * ("opponent" not in log.rows.columns),
    )
    order = np.argsort(log.state[told], kind="stable")
    state, reply = log.state[told][order], log.reply[told][order]
    samples = np.bincount(state, minlength=len(model.states))
    first = np.arange(len(state)) - offsets(samples)[state] < kept
    return samples, np.bincount(reply[first], minlength=len(model.opponent.state))


@dataclass(frozen=True, eq=False)
class LearnedPolicy:
    """The best safe policy against the estimated opponent, for as long as states are known."""

    game: ConcealmentGame
    samples: Ints
    known: Flags
    estimate: Floats  # of the opponent's policy; uniform at unknown states
    player: Player

    @classmethod
    def fit(cls, game: ConcealmentGame, samples: Ints, replies: Ints, kept: int) -> "LearnedPolicy":
        model, side = game.model, game.model.opponent
        known = game.regions.sure & ~model.over & (samples >= kept)
        estimate = np.where(known[side.state], replies / kept, side.evenly())
        policy = best_safe_player(game, estimate, free=~known)
        return cls(game, samples, known, estimate, Player(policy, ~known & ~model.over))

    def tables(self) -> dict[str, pa.Table]:
        model, known = self.game.model, self.known
        shown = np.flatnonzero(self.game.regions.sure & ~model.over)
        states = {"samples": self.samples[shown], "known": known[shown]}
        return {
            LEARNED: model.policy_table(model.player, self.player.policy, known),
            "opponent_estimate": model.policy_table(model.opponent, self.estimate, known),
            "states": pa.table({"state": model.labels(shown), **states}),
        }

    def against(self, average_play: Play) -> tuple[dict[str, float], Play, Play]:
        """Its rivals' figures against this play's opponent; the best and best safe responses."""
        game, true = self.game, average_play.opponent
        optimal = safe = Play(game, best_safe_player(game, true), true)
        if (game.against(true).regions.safe != game.regions.safe).any():
            best = best_player(game, true)
            assert best is not None
            optimal = Play(game, best, true)
        figures = {
            "best_safe_kl": safe.kl,
            "optimal_kl": optimal.kl,
            "average_lose_probability": average_play.lose_probability,
        }
        return figures, optimal, safe

    def guarantee(
        self,
        value: float,
        epsilon: float,
        lose: float,
        delta: float,
        steps: int | None,
        beta: float | None,
    ) -> dict[str, Any]:
        """Assumption 3 and Proposition 4, given an upper bound on the value of the game.

        By default L is the first at which the contraction is 1/2, and β the least that passes.
        """
        game, model = self.game, self.game.model
        c_max = float(abs(game.log_average[game.regions.safe]).max(initial=0))
        steps, contraction = self._contraction(steps)
        slack = epsilon / (max(c_max, 1e-12) * steps)
        # The root of β - slack (1 - β)² = contraction, and a little more against rounding.
        least = 1 - 2 * (1 - contraction) / (1 + math.sqrt(1 + 4 * slack * (1 - contraction)))
        beta = min(least + 1e-12, 1.0) if beta is None else beta
        allowed = beta - slack * (1 - beta) ** 2
        states, log_m, log_n = len(model.states), None, None
        if beta < 1:
            spread = 2 * math.log(2) * max(model.widest) + math.log(2 * states) - math.log(delta)
            logs = 2 * (math.log(max(c_max, 1e-12)) - math.log(epsilon))
            logs += 4 * math.log(steps / (1 - beta))
            log_m = max(math.log(4 * spread) + logs, 0.0)
            w = (value + math.log(2) + epsilon) / lose
            surprise = math.log(4) - math.log(delta)
            terms = 2 * w + math.log(surprise / 2), math.log(2 * states) + w + log_m
            log_n = float(np.logaddexp(*terms)) if math.isfinite(2 * w) else None
        return {
            "epsilon": epsilon,
            "lambda": lose,
            "delta": delta,
            "L": steps,
            "beta": beta,
            "c_max": c_max,
            "contraction": contraction,
            "contraction_allowed": allowed,
            "contraction_holds": beta < 1 and contraction <= allowed,
            "least_beta": least,
            "log10_m": None if log_m is None else log_m / math.log(10),
            "log10_n": None if log_n is None else log_n / math.log(10),
        }

    def _contraction(self, steps: int | None) -> tuple[int, float]:
        """L, and the highest chance of still being among the known states after L steps."""
        model, staying, count = self.game.model, self.known * 1.0, 0
        chances = draw_chances(model, self.player.policy, self.estimate, staying)
        while count < (steps or MOST_STEPS):
            staying, count = chances @ (model.draws @ staying), count + 1
            if staying.max() <= (0 if steps else 0.5):
                break
        return steps or count, min(float(staying.max()), 1.0)
