"""An observer game's rules in the user's labels, for playing it by hand."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from types import MappingProxyType
from typing import Any, NamedTuple, cast

import pyarrow as pa

from feint.solver.core.errors import InputError, VerificationError, suggest
from feint.solver.observer.labels import Labels
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.counted import rules_of
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.moves import CountedMoves
from feint.solver.observer.swarm.names import read_counts

_KEPT = 2**14  # states whose moves stay spelt out


class Move(NamedTuple):
    """What a move shows and earns, and the odds of each next state (none at the last stage)."""

    observation: str
    reward: float
    next_states: Mapping[str, float]


class Way(NamedTuple):
    """An edge at one stage: where it leads (None at the last), how many can hide, and its cost."""

    to: str | None
    hide: int
    cost: float
    watched: bool


class _Lookup(Mapping[str, Any]):
    """A mapping that is listed only if it is iterated over. `one` gives None for a wrong key."""

    def __init__(self, listed: Callable[[], Mapping[str, Any]], one: Callable[[str], Any]) -> None:
        self._listed, self._one = listed, one

    def __getitem__(self, key: str) -> Any:
        with suppress(VerificationError):  # it names an edge or a node that the stage lacks
            if (value := self._one(key)) is not None:
                return value
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed())

    def __len__(self) -> int:
        return len(self._listed())


class Rulebook:
    """Only reachable states appear, and of moves that differ only in reward, the best.

    To list states, moves or guesses it builds the game's tables. A swarm with no losses needs none
    to look up a single move or guess by its name, and then takes any that is legal.
    """

    def __init__(self, game: ObserverGame) -> None:
        self._game, self.horizon = game, game.outline().stages - 1
        self._swarm = cast(SwarmGame, game) if game.counts_suffice else None
        self._index = cache(self._state_index)
        self._guesses = cache(lambda stage: game.model.names[stage].guess.all().to_pylist())
        self._moves = lru_cache(_KEPT)(self._spell_moves)
        self._edges = lru_cache(2)(self._list_edges)

    @cached_property
    def prior(self) -> dict[str, float]:
        prior = rules_of(self._game).prior()
        return dict(zip(prior.every().tolist(), prior.weight.tolist(), strict=True))

    def states(self, stage: int) -> list[str]:
        return list(self._index(stage))

    def moves(self, stage: int, state: str) -> Mapping[str, Move]:
        """The swarm's moves in a state, by name."""
        self._check(stage)
        state = str(state)
        listed = partial(self._moves, stage, state)
        return _Lookup(listed, partial(self._move, stage, state)) if self._swarm else listed()

    def payoffs(self, stage: int, state: str) -> Mapping[str, float]:
        """What the swarm earns in a state from each guess."""
        self._check(stage)
        state = str(state)
        listed = partial(self._payoffs, stage, state)
        if self._swarm and not self._swarm.tables_are_slight:
            return _Lookup(listed, partial(self._payoff, stage, state))
        return listed()

    def edges(self, stage: int) -> Mapping[str, Mapping[str, Way]]:
        """In a swarm game: each place where agents can be, with the edges that they can take."""
        self._check(stage)
        return self._edges(stage)

    def _list_edges(self, stage: int) -> Mapping[str, Mapping[str, Way]]:
        if not isinstance(game := self._game, SwarmGame):
            raise InputError("only a swarm game has edges; use `moves(stage, state)`")
        layer = game.layers[stage]
        found: dict[str, dict[str, Way]] = {name: {} for name in layer.positions}
        for name, leg in zip(layer.legs, layer.shape.legs, strict=True):
            to = game.layers[stage + 1].positions[leg.head] if stage < self.horizon else None
            found[layer.positions[leg.tail]][name] = Way(to, leg.hide, leg.cost, leg.watched)
        return MappingProxyType({name: MappingProxyType(ways) for name, ways in found.items()})

    def _move(self, stage: int, state: str, name: str) -> Move | None:
        assert self._swarm
        if self._swarm.tables_are_slight and name in (listed := self._moves(stage, state)):
            return listed[name]
        move = CountedMoves.read((layers := self._swarm.layers)[stage], pa.array([name]))
        if (
            not move.legal[0]
            or move.states()[0].as_py() != state
            or move.names()[0].as_py() != name
        ):
            return None
        ahead = move.next_states(layers[stage + 1]).to_pylist() if stage < self.horizon else []
        return Move(
            move.observations()[0].as_py(), float(move.rewards[0]), dict.fromkeys(ahead, 1.0)
        )

    def _payoff(self, stage: int, state: str, guess: str) -> float | None:
        assert self._swarm
        counts, _ = read_counts(self._swarm.layers[stage].positions, pa.array([state, str(guess)]))
        if counts.sum(axis=1).max() > self._swarm.agents:
            return None
        return float(rules_of(self._game).payoffs(stage, *map(Labels.single, (state, guess)))[0])

    def _payoffs(self, stage: int, state: str) -> dict[str, float]:
        s = self._find(stage, state)
        row = self._game.model.stages[stage].payoff[s].tolist()
        return dict(zip(self._guesses(stage), row, strict=True))

    def _spell_moves(self, stage: int, name: str) -> Mapping[str, Move]:
        state = self._find(stage, name)
        tables, names, found = self._game.model.stages[stage], self._game.model.names[stage], {}
        ahead = self.states(stage + 1) if stage < self.horizon else []
        for m in range(*tables.moves.start[state : state + 2]):
            links = range(*tables.successors.start[m : m + 2])
            odds = {ahead[tables.successors.items[k]]: float(tables.chance[k]) for k in links}
            found[names.move(m)] = Move(
                names.observation(tables.shows[m]), float(tables.reward[m]), MappingProxyType(odds)
            )
        return MappingProxyType(found)

    def _check(self, stage: int) -> None:
        if not 0 <= stage <= self.horizon:
            raise InputError(f"there is no stage {stage}; they run from 0 to {self.horizon}")

    def _state_index(self, stage: int) -> dict[str, int]:
        self._check(stage)
        states = self._game.model.names[stage].state.all().to_pylist()
        return {name: s for s, name in enumerate(states)}

    def _find(self, stage: int, state: str) -> int:
        if state not in (index := self._index(stage)):
            raise InputError(f"stage {stage} has no state {state!r}; {suggest(str(state), index)}")
        return index[state]
