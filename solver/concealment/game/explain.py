"""A game's regions in the user's own names, and why a game cannot be won."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from feint.solver.concealment.game.game import RARE, ConcealmentGame
from feint.solver.concealment.game.model import MarkovGame
from feint.solver.core.errors import listing

_MOST_EXPLAINED = 5  # states that an explanation goes through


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
        counts = listing((f"{row['state']} ({row['steps']})" for row in rare), 8)
        lines.append(f"rarely seen in the log of average runs (under {RARE} steps): {counts}")
    if game.needs_unseen:
        lines.append(
            "a sure win, or any win, needs actions that the log of average runs never shows"
        )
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
    names = game.model.option_columns(game.model.player)
    return pa.table(names | {"average": game.average, "safe": game.regions.safe})


def why_infeasible(game: ConcealmentGame) -> list[str]:
    """Follow the opponent's way of denying a sure win, from the initial state."""
    model, told = game.model, [game.model.initial]
    lines = [
        f"No policy wins from {model.states[model.initial]!r} with probability 1 while keeping to "
        "actions that average players take, so the KL divergence is infinite."
    ]
    for state in told:
        sentence, ahead = why_not_sure(game, state)
        lines.append(sentence)
        untold = [s for s in ahead if s not in told and not model.over[s]]
        told += untold[: _MOST_EXPLAINED - len(told)]
    lines.append(
        "To trade concealment against the chance of losing, set `alpha`, the cost of a loss in "
        "nats (for example --set alpha=10)."
    )
    return lines


def why_not_sure(game: ConcealmentGame, state: int) -> tuple[str, list[int]]:
    """Why a state is not in S⁺, and the states that the reason rests on."""
    model, name = game.model, game.model.states[state]
    if model.over[state]:
        return f"The state {name!r} has no transitions, and is not winning.", []
    (risky, left), reasons = risks(game, state), []
    for action in model.player.at(state):
        if action in risky:
            reasons.append(risk(model, action, *risky[action]))
        elif action not in left:
            reasons.append(f"average players never take {model.player.name(action)!r}")
    ahead = [to for _, to in risky.values()]
    for reply, within in islice(stalls(game, state, left), 1):
        words = listing(repr(model.player.name(action)) for action in left)
        ends = listing((shown(model, to) for to in within), 3)
        reasons.append(
            f"{who_stalls(model, reply)} keeps {words} from winning, leading only to {ends}"
        )
        ahead += within
    return f"At {name!r}, {'; '.join(reasons)}.", ahead


def risks(game: ConcealmentGame, state: int) -> tuple[dict[int, tuple[int, int]], list[int]]:
    """The permissible actions that risk a worse state, with the reply and that state; the rest."""
    model, removed_at, risky, left = game.model, game.regions.removed_at, {}, []
    for action in filter(game.permissible.__getitem__, model.player.at(state)):
        steps = ((b, to) for b in model.opponent.at(state) for to in model.successors(action, b))
        worst = min(steps, key=lambda step: removed_at[step[1]])
        if removed_at[worst[1]] < removed_at[state]:
            risky[action] = worst
        else:
            left.append(action)
    return risky, left


def stalls(
    game: ConcealmentGame, state: int, actions: list[int]
) -> Iterator[tuple[int, list[int]]]:
    """The replies against which these actions make no progress, and where they then lead."""
    model, removed_at = game.model, game.regions.removed_at
    for reply in model.opponent.at(state) if actions else ():
        within = sorted({to for action in actions for to in model.successors(action, reply)})
        if (removed_at[within] <= removed_at[state]).all():
            yield reply, within


def shown(model: MarkovGame, state: int) -> str:
    return repr(model.states[state]) + " (lost)" * bool(model.over[state])


def risk(model: MarkovGame, action: int, reply: int, to: int) -> str:
    when = f" against {model.opponent.name(reply)!r}" if model.contested[action] else ""
    return f"{model.player.name(action)!r} can lead to {shown(model, to)}{when}"


def who_stalls(model: MarkovGame, reply: int) -> str:
    choice = model.opponent.sizes[model.opponent.state[reply]] > 1
    return f"the opponent's {model.opponent.name(reply)!r}" if choice else "the game"
