"""What happens when two policies meet: visits, KL divergence and the probability of winning."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csgraph

from feint.solver.arrays import Flags, Floats
from feint.solver.concealment.chains import Chain, draw_chances
from feint.solver.concealment.game import ConcealmentGame
from feint.solver.concealment.regions import can_reach
from feint.solver.errors import SolverError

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
        # Products of chances may underflow, so the graph comes from the supports.
        going = ~self.stops * 1.0
        self._steps = (
            draw_chances(model, (player > 0) * 1.0, (opponent > 0) * 1.0, going) @ model.draws
        )
        self.cost = np.where(self.stops, 0, game.step_cost(player)[0])

    @cached_property
    def closed(self) -> Flags:
        """The states that play never leaves for good: where it stops, or circles for ever."""
        count, part = csgraph.connected_components(self._steps, connection="strong")
        sources, targets = np.repeat(part, np.diff(self._steps.indptr)), part[self._steps.indices]
        closed: Flags = (np.bincount(sources[sources != targets], minlength=count) == 0)[part]
        return closed

    @cached_property
    def reached(self) -> Flags:
        """The states that can be met from the start."""
        starts = np.flatnonzero(self.start)
        steps = csgraph.dijkstra(self._steps, indices=starts, unweighted=True, min_only=True)
        reached: Flags = steps < np.inf
        return reached

    def can_reach(self, targets: Flags) -> Flags:
        actions = (self.player > 0) & ~self.stops[self.game.model.player.state]
        return can_reach(self.game.model, targets, actions, self.opponent > 0)

    @cached_property
    def boundless(self) -> Flags:
        """The states from which the KL divergence is infinite."""
        return self.can_reach((self.cost == np.inf) | (self.closed & (self.cost > 0)))

    def expected(self, rewards: Floats) -> Floats:
        """From each state, the sum of the rewards up to and with the first closed state."""
        return self._sum(rewards, ~self.closed, transposed=False)

    def _sum(self, rewards: Floats, moving: Flags, transposed: bool) -> Floats:
        chain = Chain(self.game.model, self.player, self.opponent, moving * 1.0)
        if not np.isfinite(found := chain.exactly(rewards, transposed)).all():
            raise SolverError(_TOO_LONG)
        return found

    @cached_property
    def visits(self) -> Floats:
        """The expected visits to each state; for a closed one, the chance of ending up by it."""
        visits = np.maximum(self._sum(self.start, self.reached & ~self.closed, transposed=True), 0)
        total = self.start.sum()
        if abs(visits[self.closed].sum() - total) > 1e-6 * total:
            raise SolverError(_TOO_LONG)
        return visits

    @property
    def kl(self) -> float:
        if self.boundless[self.start > 0].any():
            return math.inf
        return float((self.visits * np.where(self.boundless, 0, self.cost)).sum())

    def chance(self, ends: Flags) -> float:
        """The chance of ending among these closed states."""
        ending = self.visits[self.closed].sum()
        return float(self.start.sum() * self.visits[self.closed & ends].sum() / (ending or 1))

    @property
    def steps(self) -> float:
        """The expected steps until play stops or starts to circle."""
        return float(self.visits[~self.closed].sum())

    def pair_visits(self) -> Floats:
        """How often a run takes each cell, until then."""
        model, visits = self.game.model, np.where(self.closed, 0, self.visits)
        action = (visits[model.player.state] * self.player)[model.cell_action]
        return np.asarray(action * self.opponent[model.cell_reply])

    def occupancy(self) -> pa.Table:
        model, visits = self.game.model, self.pair_visits()
        cells = np.flatnonzero(visits)
        action = model.cell_action[cells]
        columns = {
            "state": model.labels(model.player.state[action]),
            "player": model.player.labels(action),
            "opponent": model.opponent.labels(model.cell_reply[cells]),
        }
        return pa.table(columns | {"occupancy": visits[cells]})


class Outcome(NamedTuple):
    """The exact figures of one pair of policies."""

    kl: float
    win_probability: float
    lose_probability: float

    @classmethod
    def of(cls, play: Play) -> "Outcome":
        """The outcome, where average play takes over at any stop that does not end the game."""
        game, model = play.game, play.game.model
        switched = play.stops & ~model.over
        win, lose = play.chance(model.winning), play.chance(~model.winning & ~switched)
        if play.visits[switched].any():
            rest = Play(game, game.average, play.opponent, start=np.where(switched, play.visits, 0))
            win, lose = win + rest.chance(model.winning), lose + rest.chance(~model.winning)
        return cls(play.kl, win, lose)
