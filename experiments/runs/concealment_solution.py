"""The solution of a concealment game."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from feint.experiments.runs.solution import Solution
from feint.solver.core.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class ConcealmentSolution(Solution):
    """An equilibrium of a concealment game. The bounds are on `objective`, in nats."""

    @property
    def objective(self) -> str:
        """Which game the bounds are about: "KL", or with `alpha`, "KL + 10·P(lose)"."""
        return str(self.answer.facts()["objective"])

    @property
    def alpha(self) -> float | None:
        """The cost of losing, in nats. Without one, the player must win."""
        return self.answer.facts().get("alpha")

    @property
    def kl(self) -> float | None:
        """The KL divergence from average play when the two policies meet."""
        return self.answer.facts().get("kl")

    @property
    def win_probability(self) -> float | None:
        return self.answer.facts().get("win_probability")

    @property
    def average_players(self) -> dict[str, Any] | None:
        """What the opponent's policy does to average players."""
        return self.answer.facts().get("average_players")

    @property
    def trap_states(self) -> int:
        """How many there are. The table `states` names them."""
        return int(self.answer.facts()["trap_states"])

    @property
    def almost_sure_states(self) -> int:
        return int(self.answer.facts()["almost_sure_states"])

    @property
    def losing_sinks(self) -> list[str]:
        return list(self.answer.facts()["losing_sinks"])

    @property
    def rarely_seen(self) -> list[dict[str, Any]] | None:
        """With an average policy from a log, the states with few steps in it."""
        return self.answer.facts().get("rarely_seen")

    @property
    def unseen_actions(self) -> dict[str, Any] | None:
        """The player's actions that only smoothing allows, and the answer without them."""
        return self.answer.facts().get("unseen_actions")

    @property
    def warnings(self) -> list[str]:
        """What to read first: that the result rests on actions that nobody was seen to take."""
        return list(self.answer.facts().get("warnings", ()))

    def summary(self) -> dict[str, Any]:
        return ({"warnings": self.warnings} if self.warnings else {}) | super().summary()

    def explain(self) -> list[str]:
        return list(dict.fromkeys([*self.warnings, *super().explain()]))

    @property
    def player_policy(self) -> pa.Table:
        return self._table("player_policy")

    @property
    def opponent_policy(self) -> pa.Table:
        return self._table("opponent_policy")

    @property
    def values(self) -> pa.Table:
        """Both bounds at each state."""
        return self._table("values")

    @property
    def occupancy(self) -> pa.Table:
        return self._table("occupancy")

    @property
    def states(self) -> pa.Table:
        """Which states are winning, traps, and in the almost-sure winning set."""
        return self._table("states")

    @property
    def actions(self) -> pa.Table:
        """Which of the player's actions are safe."""
        return self._table("actions")

    def _table(self, name: str) -> pa.Table:
        if name not in self.tables:
            raise InputError(f"this solution has no {name}. {' '.join(self.explain())}")
        return self.tables[name]
