"""The solution of a swarm or observer game."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from feint.experiments.runs.solution import Solution
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.forms import StoredPair, stored_pair
from feint.solver.observer.policies.players import ObserverPlayer, SwarmPlayer
from feint.solver.observer.rulebook import Rulebook

if TYPE_CHECKING:
    from feint.experiments.reports.presenter import Presenter


@dataclass(frozen=True, eq=False, kw_only=True)
class ObserverSolution(Solution):
    """A solution of a swarm or observer game."""

    kinds = "swarm", "observer"
    game: ObserverGame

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
        return self.tables[self.policies.observer.table]

    @property
    def occupancy(self) -> pa.Table:
        return self.tables["occupancy"]

    @cached_property
    def rules(self) -> Rulebook:
        """The game's prior, moves and payoffs, in the labels that the players use."""
        return Rulebook(self.game)

    def swarm_player(self, seed: int | None = None) -> SwarmPlayer:
        """The swarm's policy, to be stepped: `step(state)` gives a move and its observation."""
        return SwarmPlayer(self.policies.swarm, seed)

    def observer_player(self, seed: int | None = None) -> ObserverPlayer:
        """The observer's policy, to be stepped: `step(observation)` gives a guess."""
        return ObserverPlayer(self.policies.observer, seed)

    def presenter(self) -> "Presenter":
        from feint.experiments.reports.observer import ObserverPresenter

        return ObserverPresenter(self)

    @cached_property
    def policies(self) -> StoredPair:
        """Both sides, as episodes play them."""
        return stored_pair(self.game, self.answer.facts(), self.tables)
