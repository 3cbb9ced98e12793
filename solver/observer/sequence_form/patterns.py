"""The decisions of a memory, in indices relative to it, so that like memories can share them."""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, offsets
from feint.solver.observer.sequence_form.memory_graph import Layer


class Patterns(NamedTuple):
    """The pattern arrays of `SwarmSide` for some memories of a stage, with sizes for offsets."""

    nodes: Ints  # [pattern]
    decisions: Ints  # [pattern node]
    reward: Floats
    slot: Ints
    target: Ints
    chance: Floats
    others: Ints  # [pattern decision]
    other_target: Ints
    other_chance: Floats


def build_patterns(layer: Layer, following: Layer | None, memories: Ints) -> Patterns:
    """One pattern for each of these memories."""
    branching, doubts, stage = layer.branching, layer.doubts, layer.branching.stage
    supports = branching.supports.take(layer.support[memories])
    move, pattern = branching.moves(layer.support[memories])
    memory, state, shows = memories[pattern], stage.state[move], stage.shows[move]
    child = layer.follow(memory, shows)

    if layer.shared is None:
        support = layer.support[memory]
        cell = branching.cells.find(support, shows)
        doubt, start = branching.seen[1][cell], offsets(doubts.slots[branching.seen[1]])
        slot = start[cell] - start[branching.cells.start[support]]
    else:
        doubt, slot = layer.shared[child], offsets(doubts.slots[layer.shared])[child]
    slot += 1 + doubts.states.find(doubt, state) - doubts.states.start[doubt]
    forced = ~doubts.open[doubt]
    only_guess = doubts.guesses.items[doubts.guesses.start[doubt]]
    reward = stage.reward[move] + forced * stage.payoff[state, only_guess]

    target, chance = np.zeros(len(move), np.int64), np.zeros(len(move))
    first = np.arange(len(move))
    if following is not None:
        link, decision = stage.successors.positions(move)
        ahead, start = following.branching.supports, offsets(following.width)
        row = following.support[child][decision]
        target = (start[child] - start[layer.first_child[memory]])[decision]
        target += ahead.find(row, stage.successors.items[link]) - ahead.start[row]
        chance, first = stage.chance[link], offsets(stage.successors.sizes[move])[:-1]
    return Patterns(
        nodes=supports.sizes,
        decisions=stage.moves.sizes[supports.items],
        reward=reward,
        slot=np.where(forced, 0, slot).astype(np.uint32),
        target=target[first].astype(np.uint32),
        chance=chance[first],
        others=np.maximum(stage.successors.sizes[move] - 1, 0).astype(np.uint32),
        other_target=np.delete(target, first).astype(np.uint32),
        other_chance=np.delete(chance, first),
    )
