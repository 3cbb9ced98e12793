"""Swarm policies as lotteries, so that episodes can draw from them and a filter can weigh them.

A policy moves by its *node* and the state. A controller draws its node in private, by a link. The
node of a policy with a window or a memory is that memory, which is public.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints
from feint.solver.observer import tables as stored
from feint.solver.observer.labels import Words, label
from feint.solver.observer.model import Model
from feint.solver.observer.policies.lotteries import Lotteries
from feint.solver.observer.policies.memories import Memories
from feint.solver.observer.policies.traffic import played_moves
from feint.solver.observer.recall import Recall
from feint.solver.observer.stored import StageRows, StageWords
from feint.solver.observer.swarm.names import SwarmNames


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


class Swarm(ABC):
    @abstractmethod
    def turn(self, words: StageWords) -> Turn:
        """The stages are asked for in order, once each."""

    def see(self, words: StageWords, shown: Ints, rng: np.random.Generator) -> None:
        """End the stage, with each episode's observation. Only a memory takes note of it."""
        return


def stored_swarm(
    tables: Mapping[str, pa.Table], recall: Recall, stages: int, episodes: int
) -> Swarm:
    """A solution's swarm policy."""
    moves = StageRows.split(tables, stored.SWARM, range(stages))
    if stored.SWARM_TRANSITIONS in tables:
        links = StageRows.split(tables, stored.SWARM_TRANSITIONS, range(-1, stages - 1))
        return _Controller(moves, links, len(tables[stored.SWARM]))
    return _Remembering(moves, Memories(tables, recall, stages, episodes))


def _stored_turn(words: StageWords, rows: StageRows, node: Ints) -> Turn:
    stage, move = words.stage, rows.moves(words)
    case, odds = node * stage.states + stage.state[move], rows.numbers("probability")
    return Turn(case, odds, move, stage.shows[move], rows.table["move"].take)


@dataclass
class _Remembering(Swarm):
    moves: Iterator[StageRows]
    memories: Memories

    def turn(self, words: StageWords) -> Turn:
        rows, memory = self.memories.select(next(self.moves))
        return _stored_turn(words, rows, memory)._replace(memory=self.memories.held)

    def see(self, words: StageWords, shown: Ints, rng: np.random.Generator) -> None:
        self.memories.see(words, shown, rng)


@dataclass
class _Controller(Swarm):
    moves: Iterator[StageRows]
    links: Iterator[StageRows]  # into each stage
    most: int  # nodes

    def turn(self, words: StageWords) -> Turn:
        rows, into = next(self.moves), next(self.links)
        case = into.nodes("node", self.most) * words.stage.states
        case, odds = case + into.indices("next_state", words.state), into.numbers("probability")
        links = Links(Lotteries(case, odds), into.nodes("next_node", self.most), odds)
        return _stored_turn(words, rows, rows.nodes("node", self.most))._replace(links=links)


class UniformSwarm(Swarm):
    """All moves alike."""

    def turn(self, words: StageWords) -> Turn:
        stage = words.stage
        odds, move = 1 / stage.moves.sizes[stage.state], np.arange(len(stage.state))
        return Turn(stage.state, odds, move, stage.shows, partial(label, words=words.move.words))


class NaiveSwarm(Swarm):
    """Take each flow as often as the stored policy does, and hide all that can be, or nobody."""

    def __init__(self, model: Model, tables: Mapping[str, pa.Table], hide: bool) -> None:
        self._played, self._hide = zip(model.names, played_moves(model, tables), strict=True), hide

    def turn(self, words: StageWords) -> Turn:
        names, (move, mass) = next(self._played)
        assert isinstance(names, SwarmNames)
        legs, built = names.layer.shape.legs, names.built
        flow, first, same = np.unique(built.flow[move], return_index=True, return_inverse=True)
        move, mass, flows = move[first], np.bincount(same, mass), built.flows[flow]
        shown = np.maximum(flows - [self._hide * leg.hide for leg in legs], 0)
        shown, state = shown[:, [leg.watched for leg in legs]], words.stage.state[move]
        shows = words.observation.matches(names.spell_sights(shown)).items
        spelt = Words(len(flow), lambda rows: names.spell_moves(flows[rows], shown[rows]))
        odds = mass / np.bincount(state, mass)[state]
        return Turn(state, odds, move, shows, partial(label, words=spelt))
