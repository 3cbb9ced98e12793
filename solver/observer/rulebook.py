"""An observer game's rules in the user's labels, for playing it by hand."""

from collections.abc import Mapping
from functools import cache, cached_property, lru_cache
from types import MappingProxyType
from typing import NamedTuple

from feint.solver.core.errors import InputError, suggest
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.rules import rules_of

_KEPT = 2**14  # states whose moves stay spelt out


class Move(NamedTuple):
    """What a move shows and earns, and the odds of each next state (none at the last stage)."""

    observation: str
    reward: float
    next_states: Mapping[str, float]


class Rulebook:
    """Only reachable states appear, and of moves that differ only in reward, the best.

    All but `horizon` and `prior` need the game's tables, which are built when first asked for.
    """

    def __init__(self, game: ObserverGame) -> None:
        self._game, self.horizon = game, game.outline().stages - 1
        self._index = cache(self._state_index)
        self._guesses = cache(lambda stage: game.model.names[stage].guess.all().to_pylist())
        self._moves = lru_cache(_KEPT)(self._spell_moves)

    @cached_property
    def prior(self) -> dict[str, float]:
        prior = rules_of(self._game).prior()
        return dict(zip(prior.every().tolist(), prior.weight.tolist(), strict=True))

    def states(self, stage: int) -> list[str]:
        return list(self._index(stage))

    def moves(self, stage: int, state: str) -> Mapping[str, Move]:
        """The swarm's moves in a state, by name."""
        return self._moves(stage, self._find(stage, state))

    def payoffs(self, stage: int, state: str) -> dict[str, float]:
        """What the swarm earns in a state from each guess."""
        s = self._find(stage, state)
        row = self._game.model.stages[stage].payoff[s].tolist()
        return dict(zip(self._guesses(stage), row, strict=True))

    def _spell_moves(self, stage: int, state: int) -> Mapping[str, Move]:
        tables, names, found = self._game.model.stages[stage], self._game.model.names[stage], {}
        ahead = self.states(stage + 1) if stage < self.horizon else []
        for m in range(*tables.moves.start[state : state + 2]):
            links = range(*tables.successors.start[m : m + 2])
            odds = {ahead[tables.successors.items[k]]: float(tables.chance[k]) for k in links}
            found[names.move(m)] = Move(
                names.observation(tables.shows[m]), float(tables.reward[m]), MappingProxyType(odds)
            )
        return MappingProxyType(found)

    def _state_index(self, stage: int) -> dict[str, int]:
        if not 0 <= stage <= self.horizon:
            raise InputError(f"there is no stage {stage}; they run from 0 to {self.horizon}")
        states = self._game.model.names[stage].state.all().to_pylist()
        return {name: s for s, name in enumerate(states)}

    def _find(self, stage: int, state: str) -> int:
        if state not in (index := self._index(stage)):
            raise InputError(f"stage {stage} has no state {state!r}; {suggest(str(state), index)}")
        return index[state]
