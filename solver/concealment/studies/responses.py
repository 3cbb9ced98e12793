"""Each side's best response to a stationary policy of the other."""

import numpy as np

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.game.regions import positive_attractor
from feint.solver.concealment.newton.solver import converge
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.policies.play import Play
from feint.solver.concealment.policies.proofs import gains
from feint.solver.core.arrays import Flags, Floats
from feint.solver.core.errors import SolverError

_GAP = 1e-9
_MOST_STEPS = 1000


def best_player(game: ConcealmentGame, opponent: Floats) -> Floats | None:
    """The cheapest policy against this opponent, however it would fare against others.

    Without `alpha` it must win with probability 1 against this one, and is None if none does.
    """
    known = game.against(opponent)
    return best_safe_player(known, opponent) if known.feasible else None


def best_safe_player(game: ConcealmentGame, opponent: Floats, free: Flags | None = None) -> Floats:
    """The cheapest policy of safe actions, as in Algorithm 1. With `alpha`, none is barred."""
    method = converge(UndecidedSubgame.of(game, opponent, free), _GAP)
    lower, upper = (proof.values[game.model.initial] for proof in (method.lower, method.upper))
    if not upper - lower <= 1e-6 * max(lower, 1):
        raise SolverError(
            f"the best response's value is only known to be in [{lower:.7g}, {upper:.7g}]: play "
            "lasts too long for double precision"
        )
    return method.upper.policy


def best_opponent(game: ConcealmentGame, player: Floats) -> tuple[Floats, bool]:
    """The policy that costs the player most, and whether it can make the player lose.

    Without `alpha` any chance of losing outweighs all divergence, so where there is one, the
    policy makes that chance as large as it can.
    """
    model = game.model
    positive = positive_attractor(model, player > 0)
    stalling = ~positive.hit  # start with these, as no strict gain would ever lead to them
    start = model.opponent.evenly(stalling)
    reached = Play(game, player, model.opponent.evenly()).reached
    beatable = bool((reached & ~positive.inside).any())
    per_nat = game.alpha is not None or not beatable
    per_loss = (game.alpha or 0) if per_nat else 1.0
    return _policy_iteration(game, player, start, reached, per_nat, per_loss), beatable


def _policy_iteration(
    game: ConcealmentGame,
    player: Floats,
    opponent: Floats,
    reached: Flags,
    per_nat: bool,
    per_loss: float,
) -> Floats:
    """Policy iteration for the opponent's problem against the player's policy x:

        v(s) = KL(x(s) ‖ π_avg(s)) + max_b E[v(next) | s, x, b]

    with the KL term only if `per_nat`, and v = `per_loss` where the game is lost. It ends when no
    gain is left that exceeds the error of the values.
    """
    model, side = game.model, game.model.opponent
    leaving = model.leaving(player > 0)
    for _ in range(_MOST_STEPS):
        play = Play(game, player, opponent, stops=~reached)
        if per_nat and play.infinite_kl.any():  # any policy that can get there is a best one
            return np.where(play.infinite_kl[side.state], opponent, side.evenly())
        cost = play.cost if per_nat else 0
        value = play.expected(np.where(play.closed, per_loss * ~model.winning, cost))
        gain, size = gains(model, side, player, value)
        best = side.largest(gain)
        floor = 1e-12 * (side.largest(size) + value * leaving)
        with np.errstate(invalid="ignore"):
            better = reached & (best - side.total(opponent * gain) > floor)
        if not better.any():
            return opponent
        opponent = np.where(better[side.state], side.evenly(gain == best[side.state]), opponent)
    raise SolverError(
        f"the opponent's best response was still changing after {_MOST_STEPS} steps: it can make "
        "play last too long for double precision"
    )
