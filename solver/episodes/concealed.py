"""Runs of a concealment game, step by step, in the form of a log."""

import numpy as np
import pyarrow as pa

from feint.solver.arrays import Floats
from feint.solver.concealment.game import ConcealmentGame
from feint.solver.concealment.play import Play, Player
from feint.solver.concealment.sampling import Dice


def phases(game: ConcealmentGame, player: Player, opponent: Floats) -> list[Play]:
    """The player's own play, and where it can switch, the average play that follows."""
    own = Play(game, player.policy, opponent, player.switch)
    return [own] if player.switch is None else [own, Play(game, game.average, opponent)]


def record(plays: list[Play], runs: int, seed: int) -> tuple[pa.Table, pa.Table]:
    """The log, and each run's `steps`, `score` and whether it `won`.

    A run's last row has only its state: where the game ended, or play began to circle for ever.
    """
    own, game, rng = plays[0], plays[0].game, np.random.default_rng(seed)
    model, evidence = game.model, game.evidence(own.player)
    actions = [Dice.of(model.player.start, play.player) for play in plays]
    replies = Dice.of(model.opponent.start, own.opponent)
    draws = Dice.of(model.draws.indptr, model.draws.data)
    run, state, switched = np.arange(runs), np.full(runs, model.initial), np.zeros(runs, bool)
    score, steps, won = np.zeros(runs), np.zeros(runs, np.int64), np.zeros(runs, bool)
    pieces = []
    while len(run):
        switched |= own.stops[state] & ~model.over[state]
        ended = np.where(switched, plays[-1].closed[state], own.closed[state])
        won[run[ended]] = model.winning[state[ended]]
        score[run[ended & ~switched & own.boundless[state]]] = np.inf
        action, reply = np.full((2, len(run)), -1)
        for dice, phase in zip(actions, (~switched, switched), strict=False):
            action[phase & ~ended] = dice.roll(state[phase & ~ended], rng)
        reply[~ended] = replies.roll(state[~ended], rng)
        pieces.append(np.stack([run, steps[run], state, action, reply]))
        run, switched, action, reply = (a[~ended] for a in (run, switched, action, reply))
        score[run] += np.where(switched, 0, evidence[action])
        steps[run] += 1
        state = model.draws.indices[draws.roll(model.cell_draw[model.cell(action, reply)], rng)]
    rows = np.concatenate(pieces, axis=1)
    run, step, state, action, reply = rows[:, np.argsort(rows[0], kind="stable")]
    log = {"run": run, "step": step, "state": model.labels(state)}
    for side, taken in ((model.player, action), (model.opponent, reply)):
        log[side.role] = side.labels(taken)
    totals = {"run": np.arange(runs), "steps": steps, "score": score, "won": won}
    return pa.table(log), pa.table(totals)
