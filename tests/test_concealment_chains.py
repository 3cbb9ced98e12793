"""The figures of play that lasts long, or mixes slowly among many states."""

import math

import numpy as np
import pytest
from scipy import sparse

import feint
from feint.solver.concealment import multigrid

WALK, STEP_COST = 3000, -math.log(0.99)


def detour(chance, forward=0.5, size=6000):
    """With a `chance`, play enters a random graph for 10 steps on average, and then a long walk.

    The player must shun a losing action at every step, so each costs the same. At the start, the
    opponent may instead end the game a step later.
    """
    rng, crowd, walk = np.random.default_rng(0), np.arange(size), size + np.arange(WALK)
    win, lose, start, last = size + WALK + np.arange(4)
    steps = [
        *((crowd, rng.integers(size, size=size), 0.3) for _ in range(3)),
        (crowd, size, 0.1),
        (walk, walk + 1, forward),
        (walk, np.maximum(walk - 1, size), 1 - forward),
        (start, 0, chance),
        (start, win, 1 - chance),
        (last, win, 1.0),
    ]
    rows = [(source, 0, 0, to, p) for source, to, p in steps]
    rows += [(np.r_[crowd, walk, start, last], 1, 0, lose, 1.0)]
    rows += [(start, 0, 1, last, 1.0), (start, 1, 1, lose, 1.0)]
    *cells, p = np.concatenate([np.broadcast_arrays(np.r_[r[0]], *r[1:]) for r in rows], axis=1)
    return feint.concealment_game_from_arrays(
        transition=sparse.coo_array((p, np.int64(cells)), (last + 1, 2, 2, last + 1)),
        average=np.tile([0.99, 0.01], (last + 1, 1)),
        initial=start,
        winning=[win],
        labels={"player": ["go", "quit"], "opponent": ["detour", "end"]},
    )


@pytest.mark.parametrize("chance", [2e-7, 1])
def test_a_wide_chain_that_mixes_slowly(chance):
    kl = STEP_COST * (1 + chance * (10 + WALK * (WALK + 1)))
    report = feint.evaluate(detour(chance), player="prefer:go")
    assert report["results"][0]["kl"] == pytest.approx(kl, rel=1e-7)


def test_a_wide_chain_gives_tiny_chances_in_full():
    """Average players win only if they never quit, on a walk that goes straight ahead."""
    report = feint.evaluate(detour(1, forward=1), player="average", opponent="prefer:detour")
    through_the_crowd = 0.99 * 0.1 / (1 - 0.99 * 0.9)
    win = report["results"][0]["average_players"]["win_probability"]
    assert win == pytest.approx(0.99 * through_the_crowd * 0.99**WALK, rel=1e-10, abs=0)


@pytest.mark.parametrize("size", [10, 6000], ids=["narrow", "wide"])
@pytest.mark.parametrize("chance", [1e-7, 1e-30])
def test_a_rare_detour_that_lasts_too_long_is_refused(chance, size):
    """Against the drift, the walk takes over 1e50 steps."""
    with pytest.raises(feint.SolverError, match="double precision"):
        feint.evaluate(detour(chance, 0.49, size), player="prefer:go")


def test_elimination_takes_over_from_an_iteration_that_fails(monkeypatch):
    monkeypatch.setattr(multigrid, "_MOST_ROUNDS", 1)
    report = feint.evaluate(detour(1, size=2000), player="prefer:go")
    assert report["results"][0]["kl"] == pytest.approx(STEP_COST * (11 + WALK * (WALK + 1)))


def test_long_runs_follow_the_rules_and_the_chances():
    average = {"a": 0.6, "b": 0.25, "c": 0.149, "never": 0, "d": 0.001}
    rows = [{"from": "here", "player": action, "to": "there"} for action in average]
    rows += [{"from": "there", "player": "on", "to": "here", "p": 1 - 1e-4}]
    rows += [{"from": "there", "player": "on", "to": "win", "p": 1e-4}]
    game = feint.concealment_game(
        initial="here", winning="win", average={"here": average}, transitions=rows
    )
    played = feint.simulate(feint.solve(game), episodes=100)
    log = played.steps.to_pandas()
    assert len(log) == played.totals["steps"].to_numpy().sum() + 100 > 1_500_000
    assert ((log.state == "there") == log.step % 2).all()
    assert (log.groupby("run").state.last() == "win").all()
    shares = log[log.state == "here"].player.value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({a: p for a, p in average.items() if p}, rel=0.1, abs=0)
    assert shares["a"] == pytest.approx(0.6, abs=0.002)
