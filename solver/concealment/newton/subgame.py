"""The states whose values are still open, once the graph has settled all that it can."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.regions import can_reach
from feint.solver.core.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class UndecidedSubgame:
    """A game to be solved on its `open` states, by the `allowed` actions."""

    game: ConcealmentGame
    open: Flags
    allowed: Flags
    settled: Floats  # the values elsewhere: α where the game is lost, or else 0
    depth: Ints
    leaving: Floats
    opponent: Floats | None  # its policy, if that is given

    @classmethod
    def of(
        cls, game: ConcealmentGame, opponent: Floats | None = None, free: Flags | None = None
    ) -> "UndecidedSubgame":
        """The game, or the player's problem against one policy. Cost ends at the `free` states."""
        model, regions, replies = game.model, game.regions, None
        if opponent is not None:
            replies = opponent > 0
        if game.alpha is None:
            playing, allowed, depth = regions.sure, regions.safe, regions.sure_depth
            settled = np.zeros(len(playing))
        else:
            playing, allowed, depth = ~regions.trap, game.permissible, regions.depth
            if replies is not None:
                playing = can_reach(model, model.winning, allowed, replies)
            settled = np.where(playing, 0.0, game.alpha)
        playing = playing & ~model.over & (True if free is None else ~free)
        # Average play is free, and optimal, wherever it cannot meet a barred action or a loss.
        barred = playing & (model.player.total(game.permissible & ~allowed) > 0)
        usable = allowed & playing[model.player.state]
        playing &= can_reach(model, barred | (settled > 0), usable, replies)
        return cls(game, playing, allowed, settled, depth, model.leaving(allowed), opponent)

    @cached_property
    def widest(self) -> tuple[int, int, int]:
        """The most actions, replies and pairs of them at a state."""
        model = self.game.model
        return *model.widest, int((model.player.sizes * model.opponent.sizes).max())

    @cached_property
    def log_weight(self) -> Floats:
        return np.where(self.allowed, self.game.log_average, -np.inf)
