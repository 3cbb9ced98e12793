"""A game's regions in the user's own names, and why a game cannot be won."""

import numpy as np
import pyarrow as pa

from feint.solver.concealment.game import RARE, ConcealmentGame
from feint.solver.errors import listing

_STORY = 5  # states that an explanation goes through


def describe(game: ConcealmentGame) -> list[str]:
    """The lines that open a run."""
    model, regions = game.model, game.regions
    unsafe = np.flatnonzero(game.permissible & ~regions.safe & regions.sure[model.player.state])
    risks = [f"{model.player.name(a)} at {model.states[model.player.state[a]]}" for a in unsafe[:6]]
    more = f" and {len(unsafe) - 6:,} more" if len(unsafe) > 6 else ""
    sets = {
        "winning": model.winning,
        "losing sinks (named only in 'to')": model.over & ~model.winning,
        "trap states": regions.trap,
        "almost-sure winning set": regions.sure,
    }
    lines = [
        f"concealment game from {model.states[model.initial]}, objective {game.objective}",
        f"{len(model.states):,} states and {len(model.cell_draw):,} pairs of actions",
        *(f"{title}: {model.named(states, 8) or 'none'}" for title, states in sets.items()),
        f"unsafe actions in that set: {', '.join(risks) or 'none'}{more}",
    ]
    if rare := game.rarely_seen:
        counts = listing((f"{state} ({count})" for state, count in rare.items()), 8)
        lines.append(f"rarely seen in the log of average runs (under {RARE} steps): {counts}")
    return lines


def states_table(game: ConcealmentGame) -> pa.Table:
    """Each state's region."""
    model, regions = game.model, game.regions
    table = {
        "state": model.labels(np.arange(len(model.states))),
        "winning": model.winning,
        "trap": regions.trap,
        "almost_sure": regions.sure,
    }
    return pa.table(table if game.logged is None else table | {"logged_steps": game.logged})


def actions_table(game: ConcealmentGame) -> pa.Table:
    """Each of the player's actions, how often average players take it, and whether it is safe."""
    model, side = game.model, game.model.player
    state, action = model.labels(side.state), side.labels(np.arange(len(side.state)))
    return pa.table(
        {"state": state, "action": action, "average": game.average, "safe": game.regions.safe}
    )


def why_infeasible(game: ConcealmentGame) -> list[str]:
    """Follow the opponent's way of denying a sure win, from the initial state."""
    model, told = game.model, [game.model.initial]
    lines = [
        f"No policy wins from {model.states[model.initial]!r} with probability 1 while keeping to "
        "actions that average players take, so the KL divergence is infinite."
    ]
    for state in told:
        sentence, ahead = _denial(game, state)
        lines.append(sentence)
        told += [s for s in ahead if s not in told and not model.over[s]][: _STORY - len(told)]
    lines.append(
        "To trade concealment against the chance of losing, set `alpha`, the cost of a loss in "
        "nats (for example --set alpha=10)."
    )
    return lines


def _denial(game: ConcealmentGame, state: int) -> tuple[str, list[int]]:
    """Why a state is not in S⁺, and the states that the reason rests on."""
    model, fell, name = game.model, game.regions.fell, game.model.states[state]
    if model.over[state]:
        return f"The state {name!r} has no transitions, and is not winning.", []
    replies = model.opponent.at(state)

    def leads(action: int, reply: int) -> list[int]:
        return list(model.successors(int(model.cell(np.array(action), np.array(reply)))))

    def shown(states: list[int]) -> str:
        lost = " (lost)"
        return listing((f"{model.states[s]!r}{lost * bool(model.over[s])}" for s in states), 3)

    reasons, ahead, left = [], [], []
    for action in model.player.at(state):
        word = repr(model.player.name(action))
        risks = [(b, s) for b in replies for s in leads(action, b) if fell[s] < fell[state]]
        if not game.permissible[action]:
            reasons.append(f"average players never take {word}")
        elif risks:
            reply, to = min(risks, key=lambda risk: fell[risk[1]])
            when = f" against {model.opponent.name(reply)!r}" if model.contested[action] else ""
            reasons.append(f"{word} can lead to {shown([to])}{when}")
            ahead.append(to)
        else:
            left.append(action)
    for reply in replies if left else ():
        within = sorted({s for action in left for s in leads(action, reply)})
        if (fell[within] <= fell[state]).all():
            by = (
                f"the opponent's {model.opponent.name(reply)!r}" if len(replies) > 1 else "the game"
            )
            words = listing(repr(model.player.name(action)) for action in left)
            reasons.append(f"{by} keeps {words} from winning, leading only to {shown(within)}")
            ahead += within
            break
    return f"At {name!r}, {'; '.join(reasons)}.", ahead
