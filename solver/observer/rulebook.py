"""An observer game's rules in the user's labels, for playing it by hand."""

from functools import cache
from typing import NamedTuple

from feint.solver.errors import InputError, suggest
from feint.solver.observer.model import Model


class Move(NamedTuple):
    """What a move shows and earns, and the odds of each next state (none at the last stage)."""

    observation: str
    reward: float
    next_states: dict[str, float]


class Rulebook:
    """Only reachable states appear, and of moves that differ only in reward, the best."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._index = cache(self._state_index)
        self.horizon = len(model.stages) - 1
        self.prior = dict(zip(self.states(0), model.prior.tolist(), strict=True))

    def states(self, stage: int) -> list[str]:
        return list(self._index(stage))

    def moves(self, stage: int, state: str) -> dict[str, Move]:
        """The swarm's moves in a state, by name."""
        s, model = self._find(stage, state), self._model
        tables, names, found = model.stages[stage], model.names[stage], {}
        for m in range(*tables.moves.start[s : s + 2]):
            links = range(*tables.successors.start[m : m + 2])
            odds = {
                model.names[stage + 1].state(tables.successors.items[k]): float(tables.chance[k])
                for k in links
            }
            found[names.move(m)] = Move(
                names.observation(tables.shows[m]), float(tables.reward[m]), odds
            )
        return found

    def payoffs(self, stage: int, state: str) -> dict[str, float]:
        """What the swarm earns in a state from each guess."""
        s = self._find(stage, state)
        row, names = self._model.stages[stage].payoff[s].tolist(), self._model.names[stage]
        return {names.guess(guess): value for guess, value in enumerate(row)}

    def _state_index(self, stage: int) -> dict[str, int]:
        if not 0 <= stage <= self.horizon:
            raise InputError(f"there is no stage {stage}; they run from 0 to {self.horizon}")
        names = self._model.names[stage]
        return {names.state(s): s for s in range(self._model.stages[stage].states)}

    def _find(self, stage: int, state: str) -> int:
        if state not in (index := self._index(stage)):
            raise InputError(f"stage {stage} has no state {state!r}; {suggest(str(state), index)}")
        return index[state]
