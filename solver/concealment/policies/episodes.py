"""Runs of a concealment game, step by step, in the form of a log."""

import numpy as np
import pyarrow as pa

from feint.solver.concealment.policies.play import Play
from feint.solver.concealment.policies.sampling import trace_runs
from feint.solver.core.arrays import spans


def record(play: Play, runs: int, seed: int) -> tuple[pa.Table, pa.Table]:
    """The log, and each run's `steps`, `score` and whether it `won`.

    A run's last row has only its state: where the game ended, or play began to circle for ever.
    """
    game, rng = play.game, np.random.default_rng(seed)
    model, end = game.model, np.full(runs, game.model.initial)
    traces = [trace_runs(play, end, rng)]
    score = np.bincount(traces[0][:, 0], game.evidence(play.player)[traces[0][:, 2]], runs)
    score = np.where(play.infinite_kl[end], np.inf, score)
    if play.after_switch and len(switched := np.flatnonzero(play.stops[end] & ~model.over[end])):
        traces.append(trace_runs(play.after_switch, later := end[switched], rng))
        traces[1][:, 0], end[switched] = switched[traces[1][:, 0]], later
    blank = np.full(runs, -1)
    last = np.stack([np.arange(runs), end, blank, blank], axis=1)
    rows = np.concatenate([*traces, last], dtype=np.int32)
    run, state, action, reply = rows.take(np.argsort(rows[:, 0], kind="stable"), axis=0).T
    length = np.bincount(run)
    log = {
        "run": run.astype(np.int64),
        "step": spans(np.zeros(runs, np.int64), length),
        "state": model.labels(state),
        "player": model.player.labels(action),
        "opponent": model.opponent.labels(reply),
    }
    totals = {"steps": length - 1, "score": score, "won": model.winning[end]}
    return pa.table(log), pa.table({"run": np.arange(runs), **totals})
