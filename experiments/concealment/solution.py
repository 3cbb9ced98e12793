"""The solution of a concealment game."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from feint.experiments.solution import Solution
from feint.solver.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class ConcealmentSolution(Solution):
    """An equilibrium of a concealment game. The bounds are on `objective`, in nats."""

    @property
    def objective(self) -> str:
        """Which game the bounds are about: "KL", or with `alpha`, "KL + 10·P(lose)"."""
        return str(self.answer.facts()["objective"])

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
