"""What a result owes to actions that only smoothing allows: nobody in the log took them."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.newton.solver import PerturbedNewton
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.policies.effects import MOST_LISTED
from feint.solver.concealment.policies.play import Play
from feint.solver.core import budget
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import listing
from feint.solver.core.loop import Bounds, Stopping, iterate
from feint.solver.core.units import finite

GAP = 1e-6  # of the game without them
_MOST_WORK = 3e7  # pairs of actions times iterations, which keeps its solve to seconds


def unseen_facts(game: ConcealmentGame, player: Floats) -> dict[str, Any] | None:
    """The unseen actions that this policy can take, and the answer without any unseen action."""
    if not (game.feasible and (taken := unseen_taken(game, player))):
        return None
    most = max(_MOST_WORK // len(game.model.cell_draw), 1)
    method = PerturbedNewton(UndecidedSubgame.of(game.seen_only), GAP)
    deadline = (time.perf_counter() + budget.current().end) / 2  # the rest is to store the run
    stopping = Stopping(GAP, deadline=lambda: deadline, max_iterations=most)
    status, history = iterate(method, stopping)
    bounds = {key: finite(getattr(history[-1], key)) for key in Bounds._fields}
    without = {"status": str(status), **bounds}
    return {"needed": game.needs_unseen, "actions": taken[:MOST_LISTED], "without": without}


def unseen_taken(
    game: ConcealmentGame, player: Floats, opponent: Floats | None = None
) -> list[dict[str, str]]:
    """The unseen actions that a policy can take against this or any opponent, favourites first."""
    if not game.unseen.any():
        return []
    model, side = game.model, game.model.player
    reached = Play(game, player, model.opponent.evenly() if opponent is None else opponent).reached
    taken = np.flatnonzero(game.unseen & (player > 0) & reached[side.state])
    taken = taken[np.argsort(-game.evidence(player)[taken], kind="stable")].tolist()
    return [{"state": model.states[side.state[a]], "action": side.name(a)} for a in taken]


def describe_unseen(facts: Mapping[str, Any]) -> list[str]:
    """A result's `unseen_actions` in two sentences."""
    if not (unseen := facts.get("unseen_actions")):
        return []
    opening = "This result rests on" if unseen["needed"] else "The player's policy can take"
    without = unseen["without"]
    if without["status"] == "infeasible":
        answer = (
            "the game is infeasible: no policy is sure to win, so the KL divergence is infinite"
        )
    else:
        upper = np.inf if without["upper"] is None else without["upper"]
        answer = "the value is in [{}, {}]".format(*Bounds(without["lower"], upper).text())
        answer = "no policy is sure to win, and " * unseen["needed"] + answer
    return unseen_sentences(opening, unseen["actions"], answer)


def unseen_sentences(opening: str, taken: list[dict[str, str]], answer: str) -> list[str]:
    names = listing((f"{row['action']!r} at {row['state']!r}" for row in taken), 5)
    return [
        f"{opening} actions that nobody in the log was seen to take, and that only smoothing "
        f"allows: {names}.",
        f"Without unseen actions, {answer}.",
    ]
