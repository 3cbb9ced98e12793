"""The states whose values the graph alone does not decide."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.regions import can_reach
from feint.solver.core.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class UndecidedSubgame:
    """A game to be solved on its `undecided` states, by the `allowed` actions."""

    game: ConcealmentGame
    undecided: Flags
    allowed: Flags
    known_values: Floats  # the values elsewhere: α where the game is lost, or else 0
    depth: Ints  # the fewest steps to a chance of winning
    leaving: Floats  # as `MarkovGame.leaving` gives it
    opponent: Floats | None  # its policy, if that is given

    @classmethod
    def of(
        cls, game: ConcealmentGame, opponent: Floats | None = None, free: Flags | None = None
    ) -> "UndecidedSubgame":
        """The game, or the player's problem against one policy. Cost ends at the `free` states."""
        model, regions = game.model, game.regions
        replies = None if opponent is None else opponent > 0
        if game.alpha is None:
            undecided, allowed, depth = regions.sure, regions.safe, regions.sure_depth
            known_values = np.zeros(len(undecided))
        else:
            undecided, allowed, depth = ~regions.trap, game.permissible, regions.depth
            if replies is not None:
                undecided = can_reach(model, model.winning, allowed, replies)
            known_values = np.where(undecided, 0.0, game.alpha)
        undecided = undecided & ~model.over & (True if free is None else ~free)
        # Average play is free, and optimal, wherever it cannot meet a barred action or a loss.
        barred = undecided & (model.player.total(game.permissible & ~allowed) > 0)
        usable = allowed & undecided[model.player.state]
        undecided &= can_reach(model, barred | (known_values > 0), usable, replies)
        return cls(game, undecided, allowed, known_values, depth, model.leaving(allowed), opponent)

    @cached_property
    def widest(self) -> tuple[int, int, int]:
        """The most actions, replies and pairs of them at a state."""
        model = self.game.model
        return *model.widest, int((model.player.sizes * model.opponent.sizes).max())

    @cached_property
    def log_weight(self) -> Floats:
        return np.where(self.allowed, self.game.log_average, -np.inf)
