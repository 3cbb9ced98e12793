"""The decisions of a memory, in indices relative to it, so that like memories can share them."""

import numpy as np

from feint.solver.core.arrays import Floats, Ints, offsets
from feint.solver.observer.sequence_form.memory_graph import MemoryLayer


def build_patterns(
    layer: MemoryLayer, following: MemoryLayer | None, memories: Ints
) -> dict[str, Ints | Floats]:
    """One pattern for each of these memories: arrays of `SwarmArrays`, with counts for offsets."""
    branching, infosets, stage = layer.branching, layer.infoset_supports, layer.branching.stage
    supports = branching.supports.take(layer.support[memories])
    move, pattern = branching.moves(layer.support[memories])
    memory, state, shows = memories[pattern], stage.state[move], stage.shows[move]
    child = layer.follow(memory, shows)

    # Each decision's information set: its support, and its first slot among the memory's.
    if layer.child_support is None:
        cell = branching.cells.find(layer.support[memory], shows)
        support = branching.cell_support[cell]
        start = offsets(infosets.slots[branching.cell_support])
        slot = start[cell] - start[branching.cells.start[layer.support[memory]]]
    else:
        support = layer.child_support[child]
        slot = offsets(infosets.slots[layer.child_support])[child]
    slot += 1 + infosets.states.find(support, state) - infosets.states.start[support]
    forced = ~infosets.has_choice[support]
    only_guess = infosets.guesses.items[infosets.guesses.start[support]]

    # The nodes that it leads to, counted from the first node of the memory's first child.
    target, chance = np.zeros(len(move), np.int64), np.zeros(len(move))
    first = np.arange(len(move))
    if following is not None:
        link, decision = stage.successors.positions(move)
        ahead, start = following.branching.supports, offsets(following.nodes)
        row = following.support[child][decision]
        target = (start[child] - start[layer.first_child[memory]])[decision]
        target += ahead.find(row, stage.successors.items[link]) - ahead.start[row]
        chance, first = stage.chance[link], offsets(stage.successors.sizes[move])[:-1]
    return {
        "nodes": supports.sizes,  # [pattern]
        "decisions": stage.moves.sizes[supports.items],  # [pattern node]
        "reward": stage.reward[move] + forced * stage.payoff[state, only_guess],
        "slot": np.where(forced, 0, slot).astype(np.uint32),
        "target": target[first].astype(np.uint32),
        "chance": chance[first],
        "others": np.maximum(stage.successors.sizes[move] - 1, 0).astype(np.uint32),
        "other_target": np.delete(target, first).astype(np.uint32),
        "other_chance": np.delete(chance, first),
    }
