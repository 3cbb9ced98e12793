"""What happens when two policies meet: visits, KL divergence and the probability of winning."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csgraph

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.matrices import reachable
from feint.solver.concealment.game.regions import can_reach
from feint.solver.concealment.linear.chains import Chain, step_graph
from feint.solver.core.arrays import Flags, Floats
from feint.solver.core.errors import SolverError

_TOO_LONG = (
    "under these policies, play lasts too long for its outcome to be computed in double precision"
)


class Player(NamedTuple):
    """A stationary policy, which gives way to average play for good on entering `switch`."""

    policy: Floats
    switch: Flags | None = None


class Play:
    """The Markov chain of two policies, up to the states where it `stops`."""

    def __init__(
        self,
        game: ConcealmentGame,
        player: Floats,
        opponent: Floats,
        stops: Flags | None = None,
        start: Floats | None = None,
    ) -> None:
        model = game.model
        self.game, self.player, self.opponent = game, player, opponent
        self.stops = model.over if stops is None else model.over | stops
        self.start = (
            (np.arange(len(model.states)) == model.initial) * 1.0 if start is None else start
        )
        self.closed, self.reached = self._classify()

    def _classify(self) -> tuple[Flags, Flags]:
        """The states in closed classes, and those that can be reached from the start.

        A closed class is a state where play stops, or a set in which it circles for ever.
        """
        graph = step_graph(self.game.model, self.player, self.opponent, ~self.stops)
        count, part = csgraph.connected_components(graph, connection="strong")
        sources, left = np.repeat(part, np.diff(graph.indptr)), np.zeros(count, bool)
        left[sources[sources != part[graph.indices]]] = True
        states = len(self.stops)
        return ~left[part[:states]], reachable(graph, np.flatnonzero(self.start))[:states]

    @cached_property
    def cost(self) -> Floats:
        """Each state's KL divergence from the average policy."""
        return np.where(self.stops, 0, self.game.step_cost(self.player)[0])

    @property
    def is_safe(self) -> bool:
        """Whether the player takes only safe actions in this play."""
        taken = (self.player > 0) & self.reached[self.game.model.player.state]
        return bool(self.game.regions.safe[taken].all())

    def can_reach(self, targets: Flags) -> Flags:
        if not targets.any():
            return targets
        actions = (self.player > 0) & ~self.stops[self.game.model.player.state]
        return can_reach(self.game.model, targets, actions, self.opponent > 0)

    @cached_property
    def infinite_kl(self) -> Flags:
        """The states from which the KL divergence is infinite."""
        return self.can_reach((self.cost == np.inf) | (self.closed & (self.cost > 0)))

    def expected(self, rewards: Floats) -> Floats:
        """From each state, the sum of the rewards up to and with the first closed state."""
        return self._sum(rewards, ~self.closed, transposed=False)

    def _sum(self, rewards: Floats, moving: Flags, transposed: bool) -> Floats:
        chain = Chain(self.game.model, self.player, self.opponent, moving * 1.0)
        if not np.isfinite(found := chain.solve(rewards, transposed)).all():
            raise SolverError(_TOO_LONG)
        return found

    @cached_property
    def visits(self) -> Floats:
        """The expected visits to each state, up to and with the first closed one."""
        visits = np.maximum(self._sum(self.start, self.reached & ~self.closed, transposed=True), 0)
        total = self.start.sum()
        if abs(visits[self.closed].sum() - total) > 1e-6 * total:
            raise SolverError(_TOO_LONG)
        return visits

    @cached_property
    def kl(self) -> float:
        if self.infinite_kl[self.start > 0].any():
            return math.inf
        return float((self.visits * np.where(self.infinite_kl, 0, self.cost)).sum())

    def chance(self, ends: Flags) -> float:
        """The chance of ending among these closed states."""
        ending = self.visits[self.closed].sum()
        return float(self.start.sum() * self.visits[self.closed & ends].sum() / (ending or 1))

    @property
    def steps(self) -> float:
        """The expected steps until play stops or starts to circle."""
        return float(self.visits[~self.closed].sum())

    @cached_property
    def after_switch(self) -> "Play | None":
        """The average play that takes over at any stop that does not end the game."""
        start = np.where(self.stops & ~self.game.model.over, self.visits, 0)
        if not start.any():
            return None
        return Play(self.game, self.game.average, self.opponent, start=start)

    @property
    def win_probability(self) -> float:
        """The chance of winning, before or after a switch."""
        rest = self.after_switch
        return self.chance(self.game.model.winning) + (rest.win_probability if rest else 0)

    @property
    def lose_probability(self) -> float:
        """Summed by itself, as 1 less the chance of winning would hide a tiny one."""
        model, rest = self.game.model, self.after_switch
        switched = self.stops & ~model.over
        return self.chance(~model.winning & ~switched) + (rest.lose_probability if rest else 0)

    @property
    def whole_visits(self) -> Floats:
        """The `visits`, with those after a switch."""
        rest = self.after_switch
        return self.visits - rest.start + rest.visits if rest else self.visits

    @property
    def whole_steps(self) -> float:
        """The `steps`, with those after a switch."""
        return self.steps + (self.after_switch.steps if self.after_switch else 0)

    def action_visits(self) -> Floats:
        """How often a run takes each action, until it stops or starts to circle."""
        visits = np.where(self.closed, 0, self.visits)
        return np.asarray(visits[self.game.model.player.state] * self.player)

    def occupancy(self) -> pa.Table:
        """How often a run takes each pair of actions, where it does at all."""
        model, taken = self.game.model, self.action_visits()
        cells = np.flatnonzero(
            (taken > 0)[model.cell_action] & (self.opponent > 0)[model.cell_reply]
        )
        visits = taken[model.cell_action[cells]] * self.opponent[model.cell_reply[cells]]
        cells, visits = cells[visits > 0], visits[visits > 0]  # the product may underflow
        return pa.table(model.cell_columns(cells) | {"occupancy": visits})
