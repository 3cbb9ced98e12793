"""Swarm policies as lotteries, so that episodes can draw from them and a filter can weigh them.

A policy moves by its *node* and the state. A controller draws its node in private, by a link. The
node of a policy with a window or a memory is that memory, which is public.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from feint.solver.arrays import Floats, Ints
from feint.solver.episodes.lotteries import Lotteries
from feint.solver.episodes.memories import Memories
from feint.solver.observer import tables as stored
from feint.solver.observer.labels import label
from feint.solver.observer.model import Model
from feint.solver.observer.recall import Recall
from feint.solver.observer.tables import StageRows
from feint.solver.swarm.stages import SwarmNames, move_label, sight_label
from feint.solver.swarm.traffic import played_moves


class Links(NamedTuple):
    lotteries: Lotteries  # by the last node * states + the state
    node: Ints  # [row]
    probability: Floats  # [row]


class Turn(NamedTuple):
    """A policy at one stage, with a row for each move at each node."""

    case: Ints  # [row] node * states + state
    probability: Floats  # [row]
    move: Ints  # [row] the model's move with its reward and its next states
    shows: Ints  # [row]
    names: Callable[[Ints], pa.Array]  # of some rows' moves
    links: Links | None = None
    memory: Ints | None = None  # [episode] the node, if it is public


class Swarm(Protocol):
    def turn(self, t: int) -> Turn:
        """The stages are asked for in order, once each."""

    def see(self, t: int, shown: Ints, rng: np.random.Generator) -> None:
        """End the stage, with each episode's observation."""


def stored_swarm(
    model: Model, tables: Mapping[str, pa.Table], recall: Recall, episodes: int
) -> Swarm:
    """A solution's swarm policy."""
    if stored.SWARM_TRANSITIONS in tables:
        return _Controller(model, tables)
    return _Remembering(model, tables, Memories(model, tables, recall, episodes))


def _stored_turn(model: Model, rows: StageRows, node: Ints) -> Turn:
    stage, names = model.stages[rows.stage], model.names[rows.stage]
    move = rows.moves(stage, names)
    case, odds = node * stage.states + stage.state[move], rows.numbers("probability")
    return Turn(case, odds, move, stage.shows[move], rows.table["move"].take)


class _Remembering:
    def __init__(self, model: Model, tables: Mapping[str, pa.Table], memories: Memories) -> None:
        self._model, self._memories = model, memories
        self._moves = StageRows.split(tables, stored.SWARM, range(len(model.stages)))

    def turn(self, t: int) -> Turn:
        rows, memory = self._memories.select(next(self._moves))
        return _stored_turn(self._model, rows, memory)._replace(memory=self._memories.held)

    def see(self, t: int, shown: Ints, rng: np.random.Generator) -> None:
        self._memories.see(t, shown, rng)


class _Heedless:
    """A policy that does not look at what it has shown."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def see(self, t: int, shown: Ints, rng: np.random.Generator) -> None:
        pass


class _Controller(_Heedless):
    def __init__(self, model: Model, tables: Mapping[str, pa.Table]) -> None:
        super().__init__(model)
        stages = len(model.stages)
        self._moves = StageRows.split(tables, stored.SWARM, range(stages))
        self._links = StageRows.split(tables, stored.SWARM_TRANSITIONS, range(-1, stages - 1))
        self._most = len(tables[stored.SWARM])  # nodes

    def turn(self, t: int) -> Turn:
        stage, rows, before = self._model.stages[t], next(self._moves), next(self._links)
        state = before.states("next_state", stage, self._model.names[t])
        odds = before.numbers("probability")
        lotteries = Lotteries(before.nodes("node", self._most) * stage.states + state, odds)
        links = Links(lotteries, before.nodes("next_node", self._most), odds)
        return _stored_turn(self._model, rows, rows.nodes("node", self._most))._replace(links=links)


class UniformSwarm(_Heedless):
    """All moves alike."""

    def turn(self, t: int) -> Turn:
        stage, names = self._model.stages[t], self._model.names[t]
        odds, move = 1 / stage.moves.sizes[stage.state], np.arange(len(stage.state))
        return Turn(stage.state, odds, move, stage.shows, lambda rows: label(rows, names.move))


class NaiveSwarm(_Heedless):
    """Take each flow as often as the stored policy does, and hide all that can be, or nobody."""

    def __init__(self, model: Model, tables: Mapping[str, pa.Table], hide: bool) -> None:
        super().__init__(model)
        self._played, self._hide = played_moves(model, tables), hide

    def turn(self, t: int) -> Turn:
        stage, names, (move, mass) = self._model.stages[t], self._model.names[t], next(self._played)
        assert isinstance(names, SwarmNames)
        layer, built = names.layer, names.built
        _, first, same = np.unique(built.flow[move], return_index=True, return_inverse=True)
        move, mass = move[first], np.bincount(same, mass)
        state, flows = stage.state[move], built.flows[built.flow[move]].tolist()
        sights = [
            {
                name: max(sent - self._hide * leg.hide, 0)
                for name, leg, sent in zip(layer.legs, layer.shape.legs, flow, strict=True)
                if leg.watched
            }
            for flow in flows
        ]
        index = {names.observation(shown): shown for shown in range(stage.observations)}
        shows = np.array([index[sight_label(sight)] for sight in sights])

        def moves(rows: Ints) -> pa.Array:
            return label(rows, lambda row: move_label(layer.legs, flows[row], sights[row]))

        return Turn(state, mass / np.bincount(state, mass)[state], move, shows, moves)
