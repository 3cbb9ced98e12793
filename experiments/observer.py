"""The solution of a swarm or observer game."""

from dataclasses import dataclass

import pyarrow as pa

from feint.experiments.solution import Solution


@dataclass(frozen=True, eq=False, kw_only=True)
class ObserverSolution(Solution):
    """A solution of a swarm or observer game."""

    @property
    def observer(self) -> str:
        """Which game the bounds are about: "perfect recall", "window 2" or "memory NAME"."""
        return str(self.answer.facts()["observer"])

    @property
    def against_recall(self) -> dict[str, float] | None:
        """With a window or a memory: the swarm policy's sampled earnings against perfect recall."""
        return self.answer.facts().get("against_recall")

    @property
    def swarm_policy(self) -> pa.Table:
        return self.tables["swarm_policy"]

    @property
    def observer_policy(self) -> pa.Table:
        return self.tables["observer_policy"]

    @property
    def occupancy(self) -> pa.Table:
        return self.tables["occupancy"]
