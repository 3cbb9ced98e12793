"""The figures of play that lasts long, or mixes slowly among many states."""

import math

import numpy as np
import pytest
from scipy import sparse

import feint
from feint.solver.concealment.linear import multigrid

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
    return shunning(rows, start, win, ["detour", "end"])


def shunning(rows, start, win, replies):
    """A game from rows of arrays: state, action, reply, next state and chance."""
    *cells, p = np.concatenate([np.broadcast_arrays(np.r_[r[0]], *r[1:]) for r in rows], axis=1)
    states = int(cells[0].max()) + 1
    return feint.concealment_game_from_arrays(
        transition=sparse.coo_array((p, np.int64(cells)), (states, 2, len(replies), states)),
        average=np.tile([0.99, 0.01], (states, 1)),
        initial=start,
        winning=[win],
        labels={"player": ["go", "quit"], "opponent": replies},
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


def test_a_rare_crowd_that_mixes_fast_is_right_or_refused():
    def kl(leaves, enters=1e-8, size=5000):
        rng, crowd = np.random.default_rng(0), np.arange(size)
        win, lose, start = size + np.arange(3)
        rows = [(crowd, 0, 0, rng.integers(size, size=size), (1 - leaves) / 3) for _ in range(3)]
        rows += [(crowd, 0, 0, win, leaves), (np.r_[crowd, start], 1, 0, lose, 1.0)]
        rows += [(start, 0, 0, 0, enters), (start, 0, 0, win, 1 - enters)]
        report = feint.evaluate(shunning(rows, start, win, ["on"]), player="prefer:go")
        return report["results"][0]["kl"]

    assert kl(1e-8) == pytest.approx(2 * STEP_COST, rel=1e-6)
    with pytest.raises(feint.SolverError, match="double precision"):
        kl(1e-11)


def test_what_lasts_too_long_does_not_cost_the_other_figures():
    game, given = detour(1e-7, 0.49, 10), {"player": "prefer:go", "opponent": "prefer:end"}
    report = feint.evaluate(game, **given)
    assert [row["kl"] for row in report["results"]] == pytest.approx([2 * STEP_COST] * 2)
    assert "best response to the player prefer:go is left out" in report["warnings"][0]
    chased = feint.evaluate(feint.example("pursuit", distance=55, alpha=3), player="uniform")
    assert chased["results"][0]["kl"] > 0 and chased["results"][0]["average_players"] is None


def test_a_report_of_policies_whose_play_lasts_too_long():
    solution = feint.solve(detour(1, 0.49, 10), max_iterations=1)
    page = feint.report(solution, player="prefer:go", opponent="prefer:detour")
    assert "roc" not in page.tables and "too long" in page.path.read_text()
    assert "roc" in feint.report(solution, player="prefer:go", opponent="prefer:end").tables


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
