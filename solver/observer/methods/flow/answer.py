"""A mixture of scenario trees as a controller, in the tables that the belief method stores too.

Each branch of each placement is a node, at each of its stages. Its belief is the share of the
branch's plays that are in each state, and the links follow the plays into the next stage's
branches.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints, Ragged, offsets
from feint.solver.observer import tables
from feint.solver.observer.methods.flow.mixture import Mixture
from feint.solver.observer.methods.flow.routes import Routes
from feint.solver.observer.policies.pair import FLOW_FORM, Side
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.names import spell_moves, spell_sights, spell_states, watched
from feint.solver.observer.tables import Columns, by_stage


class _Spelt(NamedTuple):
    """One entry for each play of each placement."""

    node: Ints
    state: pa.DictionaryArray
    move: pa.DictionaryArray
    observation: pa.DictionaryArray


@dataclass(frozen=True, kw_only=True)
class FlowSide(Side):
    """With the policy's trees, and the play that is worst for the upper bound, if one was found."""

    mixture: Mixture
    worst_play: tuple[Floats, Floats] | None


def swarm_side(
    game: SwarmGame, routes: Routes, mixture: Mixture, worst_play: tuple[Floats, Floats] | None
) -> Side:
    controller, stages = _Controller(game, routes, mixture), len(game.layers)
    made = {
        tables.SWARM: by_stage(controller.moves, range(stages)),
        tables.SWARM_BELIEFS: by_stage(controller.beliefs, range(stages)),
        tables.OCCUPANCY: by_stage(controller.occupancy, range(stages)),
        tables.SWARM_TRANSITIONS: by_stage(controller.links, range(-1, stages - 1)),
    }
    return FlowSide(FLOW_FORM, made, mixture=mixture, worst_play=worst_play)


class _Controller:
    def __init__(self, game: SwarmGame, routes: Routes, mixture: Mixture) -> None:
        self._layers, self._graph, trees = game.layers, routes.graph, mixture.trees
        plays = np.array([len(tree.flows) for tree in trees])
        self._play, placement = Ragged(offsets(plays), np.zeros(0)).positions(mixture.tree)
        self._flows = np.concatenate([tree.flows for tree in trees])
        self._parts = np.concatenate([[0, *tree.reveal] for tree in trees])[self._play]
        self._mass = (mixture.mass / plays[mixture.tree])[placement]
        used = np.flatnonzero(mixture.spare.any(axis=0))
        self._spare = mixture.spare[:, used][placement].astype(np.float64)
        self._routes = routes.flows(np.eye(mixture.spare.shape[1])[used])
        self._stage = lru_cache(3)(self._spell)  # the tables are written side by side

    def _spell(self, t: int) -> _Spelt:
        layer, legs = self._layers[t], slice(*self._graph.first_leg[t : t + 2])
        spare = (self._spare @ self._routes[:, legs]).astype(np.int32)
        flows = self._flows[self._play, legs] + spare
        node, tail = np.cumsum(self._parts <= t) - 1, self._graph.tail[legs]
        shown = np.minimum.reduceat(flows, np.flatnonzero(self._parts <= t))[:, watched(layer)]
        counts = np.add.reduceat(flows, np.unique(tail, return_index=True)[1], axis=1)
        return _Spelt(
            node=node,
            state=spell_states(layer.positions, counts).dictionary_encode(),
            move=spell_moves(layer, flows, shown[node]).dictionary_encode(),
            observation=spell_sights(layer, shown).dictionary_encode().take(node),
        )

    def _rows(self, given: Ints, drawn: Ints) -> tuple[Ints, Floats, Floats]:
        """For each distinct pair of keys: a play, the mass, and that as a share of `given`'s."""
        given = np.unique(given, return_inverse=True)[1]
        pairs = given * (drawn.max() + 1) + drawn
        _, play, row = np.unique(pairs, return_index=True, return_inverse=True)
        mass = np.bincount(row, self._mass)
        return play, mass, mass / np.bincount(given, self._mass)[given[play]]

    def beliefs(self, t: int) -> Columns:
        node, state, _, _ = self._stage(t)
        play, _, share = self._rows(node, _codes(state))
        return {"node": node[play], "state": state.take(play), "probability": share}

    def _moves(self, t: int) -> tuple[Columns, Ints, Floats, Floats]:
        node, state, move, _ = self._stage(t)
        play, mass, share = self._rows(node * len(state) + _codes(state), _codes(move))
        columns = {"node": node[play], "state": state.take(play), "move": move.take(play)}
        return columns, play, mass, share

    def moves(self, t: int) -> Columns:
        columns, play, _, share = self._moves(t)
        shown = self._stage(t).observation.take(play)
        return {**columns, "observation": shown, "probability": share}

    def occupancy(self, t: int) -> Columns:
        columns, _, mass, _ = self._moves(t)
        return {**columns, "occupancy": mass}

    def links(self, t: int) -> Columns:
        ahead, state, _, _ = self._stage(t + 1)
        node = np.cumsum(self._parts <= t) - 1 if t >= 0 else np.zeros_like(ahead)
        play, _, share = self._rows(node * len(state) + _codes(state), ahead)
        return {
            "node": node[play],
            "next_state": state.take(play),
            "next_node": ahead[play],
            "probability": share,
        }


def _codes(labels: pa.DictionaryArray) -> Ints:
    return np.asarray(labels.indices, np.int64)
