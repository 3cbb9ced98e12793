"""Checks that values bound what a policy can be held to, from every state at once.

With T_x the backup when the player keeps to x, and T_y when the opponent keeps to y:

- if u ≥ 0 and T_x u ≤ u, no opponent makes x cost more than u;
- if T_y l ≥ l wherever l > 0, no player who wins gets away with less than l against y.

Each check allows for `safety` times its own rounding errors. It shares only the expectations with
the solver, which asks for a safety of 2 so that its proofs still pass once they are stored.
"""

from typing import NamedTuple

import numpy as np

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.model import ActionSets, MarkovGame
from feint.solver.core.arrays import Flags, Floats, Ints, kernel, spans


class Proof(NamedTuple):
    """A policy, and the bound that it proves at each state."""

    policy: Floats
    values: Floats


def gains(
    model: MarkovGame, side: ActionSets, other_policy: Floats, value: Floats
) -> tuple[Floats, Floats]:
    """The expected change of value by each of a side's options, and the size of its terms."""
    own, other = model.cell_action, model.cell_reply
    if side is model.opponent:
        own, other = other, own
    gain, size = np.zeros((2, len(side.state)))
    expected = model.expected(value)
    _add_gains(model.cell_draw, own, other, other_policy, value[side.state], expected, gain, size)
    return gain, size


def _underflow_risks(
    model: MarkovGame, slack: Floats, actions: Flags, replies: Flags, value: Floats
) -> Flags:
    """The states with a step to a higher value, and so little slack that underflow may hide it."""
    thin = np.flatnonzero((slack < model.rounding * 2.0**-1020) & ~model.over)
    rises = np.zeros(len(value), bool)
    if len(thin):
        first = model.reply_cells[model.opponent.start[thin]]
        cells = spans(first, model.player.sizes[thin] * model.opponent.sizes[thin])
        cells = cells[actions[model.cell_action[cells]] & replies[model.cell_reply[cells]]]
        state = model.player.state[model.cell_action[cells]]
        rises[state[model.highest(value)[model.cell_draw[cells]] > value[state]]] = True
    return rises


def upper_violations(
    game: ConcealmentGame, player: Floats, upper: Floats, safety: float = 1
) -> Flags:
    """The states at which the player's policy does not prove these upper bounds."""
    model, regions = game.model, game.regions
    cost, cost_size = game.step_cost(player)
    gain, size = gains(model, model.opponent, player, upper)
    error = safety * model.rounding
    with np.errstate(invalid="ignore"):
        slack = -(model.opponent.largest(gain + error * size) + cost + error * cost_size)
    holds: Flags = (slack >= 0) & np.isfinite(upper)
    holds &= ~_underflow_risks(model, slack, player > 0, np.ones(len(gain), bool), upper)
    if game.alpha is not None:
        return ~(holds & (upper >= game.alpha * regions.trap))
    # With a finite cost and safe actions, the player cannot stay in S⁺ for ever without winning.
    holds &= model.player.total((player > 0) & ~regions.safe) == 0
    return regions.sure & ~(holds & (upper >= 0))


def backup_violations(
    game: ConcealmentGame, opponent: Floats, lower: Floats, safety: float = 1
) -> Flags:
    """The states at which `lower` is neither 0 nor at most the player's best backup of it."""
    model, side = game.model, game.model.player
    allowed = game.regions.safe if game.alpha is None else game.permissible
    gain, size = gains(model, side, opponent, lower)
    with np.errstate(all="ignore"):
        exponent = np.where(allowed, game.log_average - gain, -np.inf)
        peak = side.largest(exponent)
        share = np.exp(exponent - peak[side.state])
        total = side.total(share)
        size = side.total(np.where(allowed, share * (size - game.log_average), 0)) / total
        size += side.total(allowed) > 1
        slack = -peak - np.log(total) - safety * model.rounding * size
    holds = (slack >= 0) & ~model.over
    holds &= ~_underflow_risks(model, slack, allowed, opponent > 0, -lower)
    violations: Flags = ~(np.isfinite(lower) & (holds | (lower == 0)))
    return violations


def lower_violations(game: ConcealmentGame, opponent: Floats, lower: Floats) -> Flags:
    """The states at which the opponent's policy does not prove these lower bounds."""
    regions, violations = game.regions, backup_violations(game, opponent, lower)
    if game.alpha is None:
        return regions.sure & violations
    held = game.model.opponent.total((opponent > 0) & ~regions.trapping) == 0
    return np.where(regions.trap, ~(held & (lower <= game.alpha)), violations)


@kernel
def _add_gains(
    cell_draw: Ints,
    cell_own: Ints,
    cell_other: Ints,
    other_policy: Floats,
    own_value: Floats,  # [own option], the value of its state
    expected: Floats,
    gain: Floats,
    size: Floats,
) -> None:
    """Add up each option's expected change of value, and the size of that sum's terms."""
    for cell in range(len(cell_draw)):
        weight = other_policy[cell_other[cell]]
        if weight > 0:
            draw, own = cell_draw[cell], cell_own[cell]
            jump = expected[draw, 0] - own_value[own]
            gain[own] += weight * (jump + expected[draw, 1])
            size[own] += weight * (abs(jump) + expected[draw, 2])
