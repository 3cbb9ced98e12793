"""Swarm policies as lotteries, so that an episode can draw from them and a filter can weigh them.

A policy may have a private *node*. What it remembers of the observations is public, and lives in
the policy itself.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from feint.solver.observer import tables as names
from feint.solver.observer.model import Model
from feint.solver.observer.players import Lookup, SwarmPlayer
from feint.solver.observer.recall import Recall
from feint.solver.observer.rulebook import Move, Rulebook
from feint.solver.swarm.names import SwarmNames
from feint.solver.swarm.traffic import played_moves


class Option(NamedTuple):
    name: str
    move: Move
    probability: float


class Swarm(Protocol):
    def reset(self) -> None: ...

    def entering(self, node: Any, state: str) -> Mapping[Any, float]:
        """The odds of this stage's node, given the last one and the new state."""

    def options(self, node: Any, state: str) -> list[Option]: ...

    def see(self, observation: str) -> None:
        """End the stage."""


class StoredSwarm(SwarmPlayer):
    """A solution's swarm policy."""

    def __init__(self, rules: Rulebook, tables: Mapping[str, pa.Table], recall: Recall) -> None:
        super().__init__(Lookup(tables), recall, rules.horizon + 1, 0)
        self._moves, self._known = cache(rules.moves), cache(self._options)

    def entering(self, node: Any, state: str) -> Mapping[Any, float]:
        if not self._controller:
            return {0: 1.0}
        links = self._lookup(
            names.SWARM_TRANSITIONS, self.stage - 1, "node next_state", "next_node"
        )
        if (node, state) in links:
            return {ahead: p for (ahead,), p in links[node, state].items()}
        self.node = node
        self._enter(state)
        return {self.node: 1.0}

    def options(self, node: Any, state: str) -> list[Option]:
        return self._known(self.stage, node if self._controller else self.node, state)

    def _options(self, stage: int, node: Any, state: str) -> list[Option]:
        key = "node state" if self._controller else "memory state"
        lottery = self._lookup(names.SWARM, stage, key, "move observation").get((node, state), {})
        moves = self._moves(stage, state)
        return [Option(name, moves[name], p) for (name, _), p in lottery.items()]

    def see(self, observation: str) -> None:
        if not self._controller:
            self._remember(observation)
        self.stage += 1


class ForgetfulSwarm:
    """A policy that looks only at the stage and the state."""

    def __init__(self, options: Callable[[int, str], list[Option]]) -> None:
        self._options, self._stage = cache(options), 0

    def reset(self) -> None:
        self._stage = 0

    def entering(self, node: Any, state: str) -> Mapping[Any, float]:
        return {0: 1.0}

    def options(self, node: Any, state: str) -> list[Option]:
        return self._options(self._stage, state)

    def see(self, observation: str) -> None:
        self._stage += 1


def uniform_swarm(rules: Rulebook) -> Swarm:
    """All moves alike."""

    def options(stage: int, state: str) -> list[Option]:
        moves = rules.moves(stage, state)
        return [Option(name, move, 1 / len(moves)) for name, move in moves.items()]

    return ForgetfulSwarm(options)


def naive_swarm(model: Model, rules: Rulebook, tables: Mapping[str, pa.Table], hide: bool) -> Swarm:
    """Take each flow as often as the stored policy does, and hide all that can be, or nobody."""
    played: dict[tuple[int, str], list[tuple[int, float]]] = defaultdict(list)
    for t, (moves, masses) in enumerate(played_moves(model, tables)):
        for move, mass in zip(moves.tolist(), masses.tolist(), strict=True):
            played[t, model.names[t].state(model.stages[t].state[move])].append((move, mass))

    def options(stage: int, state: str) -> list[Option]:
        words, moves = model.names[stage], rules.moves(stage, state)
        assert isinstance(words, SwarmNames)
        taken, masses = zip(*played[stage, state], strict=True)
        legs, flows = words.layer.shape.legs, words.built.flows[words.built.flow[list(taken)]]
        shown = np.maximum(flows - [hide * leg.hide for leg in legs], 0)
        shown = shown[:, [leg.watched for leg in legs]]
        labels = words.spell_moves(flows, shown).tolist(), words.spell_sights(shown).tolist()
        return [
            Option(name, moves[words.move(move)]._replace(observation=sight), mass / sum(masses))
            for name, sight, move, mass in zip(*labels, taken, masses, strict=True)
        ]

    return ForgetfulSwarm(options)
