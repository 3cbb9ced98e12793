"""The decisions of a memory, in indices relative to it, so that like memories can share them."""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, offsets
from feint.solver.observer.sequence_form.memory_graph import MemoryLayer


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


def build_patterns(layer: MemoryLayer, following: MemoryLayer | None, memories: Ints) -> Patterns:
    """One pattern for each of these memories."""
    branching, infoset_supports, stage = (
        layer.branching,
        layer.infoset_supports,
        layer.branching.stage,
    )
    supports = branching.supports.take(layer.support[memories])
    move, pattern = branching.moves(layer.support[memories])
    memory, state, shows = memories[pattern], stage.state[move], stage.shows[move]
    child = layer.follow(memory, shows)

    if layer.shared is None:
        support = layer.support[memory]
        cell = branching.cells.find(support, shows)
        doubt, start = (
            branching.cell_support[cell],
            offsets(infoset_supports.slots[branching.cell_support]),
        )
        slot = start[cell] - start[branching.cells.start[support]]
    else:
        doubt, slot = layer.shared[child], offsets(infoset_supports.slots[layer.shared])[child]
    slot += 1 + infoset_supports.states.find(doubt, state) - infoset_supports.states.start[doubt]
    forced = ~infoset_supports.open[doubt]
    only_guess = infoset_supports.guesses.items[infoset_supports.guesses.start[doubt]]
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
