"""What can be told from the graph alone: traps, the almost-sure winning set and safe actions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feint.solver.concealment.game.model import ActionSets, MarkovGame
from feint.solver.core.arrays import Flags, Ints, kernel


class Attractor(NamedTuple):
    order: Ints  # its states, in the order that they joined
    inside: Flags
    hit: Flags  # the options that can enter it
    depth: Ints  # the round in which each state joined


def attractor(
    model: MarkovGame, seeds: Flags, live: Flags, side: ActionSets, need: Ints | int
) -> Attractor:
    """Grow a set by each state where `need` of one side's options can enter it by a live cell."""
    cell_option = model.cell_action if side is model.player else model.cell_reply
    queue, first = np.empty(len(seeds), np.int64), np.flatnonzero(seeds)
    queue[: len(first)] = first
    hit, left = np.zeros(len(side.state), bool), np.where(seeds, 0, need).astype(np.int64)
    depth = np.zeros(len(seeds), np.int64)
    count = _attract(
        model.backwards, live, cell_option, side.state, left, hit, queue, len(first), depth
    )
    inside = np.zeros(len(seeds), bool)
    inside[queue[:count]] = True
    return Attractor(queue[:count], inside, hit, depth)


def positive_attractor(
    model: MarkovGame, actions: Flags, replies: Flags | None = None
) -> Attractor:
    """Where playing all these actions has a chance of winning, whatever the opponent does.

    If `replies` are given, it is known to play each of them with some chance, and no other.
    """
    need = model.opponent.sizes if replies is None else 1
    return attractor(model, model.winning, _live(model, actions, replies), model.opponent, need)


def can_reach(
    model: MarkovGame, targets: Flags, actions: Flags, replies: Flags | None = None
) -> Flags:
    """The states with a path to a target by these actions and replies."""
    return attractor(model, targets, _live(model, actions, replies), model.opponent, 1).inside


def _live(model: MarkovGame, actions: Flags, replies: Flags | None) -> Flags:
    live = actions[model.cell_action]
    return live if replies is None else live & replies[model.cell_reply]


@dataclass(frozen=True, eq=False)
class Regions:
    """The paper's sets, for a player who keeps to the actions that average players take."""

    trap: Flags  # the opponent can keep the player from ever winning
    trapping: Flags  # the replies that do so
    sure: Flags  # S⁺: the player can win with probability 1
    safe: Flags  # the actions that never leave S⁺
    depth: Ints  # the fewest steps in which the player can be sure of a chance of winning
    sure_depth: Ints  # the same by safe actions
    removed_at: Ints  # when each state was ruled out of S⁺; after the states that caused it


def find_regions(model: MarkovGame, permissible: Flags, replies: Flags | None = None) -> Regions:
    """The nested fixpoint of concurrent reachability games.

    Rule out the states outside the positive attractor, then the actions that risk a state that is
    ruled out, and the states with no other action. Repeat with the actions that are left.
    """
    player, live = model.player, _live(model, permissible, replies)
    choices = player.total(permissible).astype(np.int64)
    positive = first = positive_attractor(model, permissible, replies)
    removed_at = np.full(len(model.states), never := np.iinfo(np.int64).max)
    safe, clock = permissible, 0
    while (stalled := ~positive.inside & (removed_at == never)).any():
        removed_at[stalled] = clock
        lost = attractor(model, ~positive.inside, live, player, choices)
        forced_out = lost.order[removed_at[lost.order] == never]
        removed_at[forced_out] = clock + 1 + np.arange(len(forced_out))
        clock += 1 + len(forced_out)
        safe = permissible & ~lost.hit & ~lost.inside[player.state]
        positive = positive_attractor(model, safe, replies)
    return Regions(
        ~first.inside, ~first.hit, positive.inside, safe, first.depth, positive.depth, removed_at
    )


@kernel
def _attract(
    backwards: tuple[Ints, Ints, Ints, Ints],
    live: Flags,  # [cell]
    cell_option: Ints,
    option_state: Ints,
    need: Ints,  # [state], counted down
    hit: Flags,  # [option], filled in
    queue: Ints,  # [state], the first `count` filled, with a need of 0
    count: int,
    depth: Ints,  # [state], filled in with the steps from those first states
) -> int:
    """Add each state once `need` of its options have a live cell that can enter the queue."""
    draw_start, draws, cell_start, cells = backwards
    seen = np.zeros(len(cell_start), np.bool_)
    head = 0
    while head < count:
        for i in range(draw_start[queue[head]], draw_start[queue[head] + 1]):
            if seen[draws[i]]:
                continue
            seen[draws[i]] = True
            for j in range(cell_start[draws[i]], cell_start[draws[i] + 1]):
                option = cell_option[cells[j]]
                if live[cells[j]] and not hit[option]:
                    hit[option] = True
                    need[option_state[option]] -= 1
                    if need[option_state[option]] == 0:
                        queue[count] = option_state[option]
                        depth[queue[count]] = depth[queue[head]] + 1
                        count += 1
        head += 1
    return count
